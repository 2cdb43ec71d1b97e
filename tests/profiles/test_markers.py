import subprocess
import sys

import pytest

from opbench.errors import OpbenchError
from opbench.profiles.collectors import Cupti
from opbench.profiles.markers import cupti_file, open_marker, write_trace
from opbench.profiles.model import Event, Kind, RangeWork, Row


def test_cuptis_file_keeps_every_nanosecond_and_goes_through_the_same_attribution(tmp_path):
    now = 1_800_000_000_123_456_789
    events = [
        Event(Kind.API, "cudaLaunchKernel", now, 5, thread=1, correlation=1),
        Event(Kind.KERNEL, "flush", now + 12, 900, device=0, stream=7, correlation=1),
        Event(Kind.RANGE, "case", now + 1, 3_600_000_000_001),
        Event(Kind.API, "cudaGraphLaunch", now + 3_600_000_000_001, 5, thread=2, correlation=2),
        Event(Kind.KERNEL, "relu", now + 3_600_000_000_100, 1761, device=0, stream=7, correlation=2),
        Event(Kind.MEMSET, "set", now + 3_600_000_000_200, 3, device=0, stream=7, correlation=2),
    ]
    write_trace(cupti_file(tmp_path / "run"), events)
    activities = (Row(Kind.KERNEL, "relu", 1, 1761, 1761, 1761), Row(Kind.MEMSET, "set", 1, 3, 3, 3))
    assert Cupti().read(tmp_path / "run") == {"case": RangeWork(3_600_000_000_001, activities)}


@pytest.mark.parametrize(
    ("name", "module", "package"), [("nsys", "nvtx", "nvtx"), ("cupti", "cupti.cupti", "cupti-python")]
)
def test_a_missing_package_gives_the_pip_command(name, module, package, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(OpbenchError, match=f"-m pip install {package}$"):
        open_marker(name, tmp_path)


def test_a_worker_imports_it_with_the_standard_library_alone(pytestconfig):
    argv = [sys.executable, "-S", "-c", "import opbench.profiles.markers"]
    assert subprocess.run(argv, cwd=pytestconfig.rootpath).returncode == 0
