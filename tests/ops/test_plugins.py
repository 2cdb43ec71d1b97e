import json
import os
import sys

import pytest

from opbench.errors import OpbenchError
from opbench.ops.plugins import find_plugins, load_plugins
from tests.running import ROOT, report_rows


def test_an_entry_point_reaches_a_side_that_has_not_installed_it(cli, config, tmp_path):
    site = tmp_path / "site"
    config("", "site/kernels/__init__.py")
    config((ROOT / "examples" / "my_ops.py").read_text(), "site/kernels/ops.py")
    config("Metadata-Version: 2.1\nName: kernels\nVersion: 1\n", "site/kernels-1.dist-info/METADATA")
    config("[opbench.plugins]\nkernels = kernels.ops\n", "site/kernels-1.dist-info/entry_points.txt")
    env = os.environ | {"PYTHONPATH": str(site)}
    (hypot,) = json.loads(cli("ops", "hypot", "--json", env=env).stdout)
    assert hypot["frameworks"] == ["paddle", "torch", "jax"]
    # A side that names its interpreter does not get PYTHONPATH.
    sides = f"torch:by_hand@{sys.executable},torch"
    cli(
        "run",
        ROOT / "examples/my_ops.json",
        "--frameworks",
        sides,
        "--task",
        "accuracy",
        "--out",
        tmp_path / "run",
        env=env,
    )
    found = [(row["op"], row["status"], row["accuracy"]["verdict"]) for row in report_rows(tmp_path / "run")]
    assert found == [("hypot", "unsupported", "unchecked")] * 2 + [("softmax", "ok", "match")] * 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("op('abs', ['x'])", 'line 2: there is already an op "abs"'),
        (
            "op('mine', ['x'], pytorch='abs')",
            'line 2: unknown argument "pytorch" for op "mine". Did you mean "torch"',
        ),
        ("variant('sofmax', 'a', 'torch')(print)", 'Did you mean "softmax"'),
        ("import absent_kernels", "line 2: ModuleNotFoundError.*inside its builder"),
        ("def (", "SyntaxError.*line 2"),
    ],
)
def test_a_broken_plugin_is_explained(config, line, message):
    path = config(f"from opbench.plugin import op, variant\n{line}\n", "broken.py")
    with pytest.raises(OpbenchError, match=f"broken.py.*{message}"):
        load_plugins(find_plugins([path]))
