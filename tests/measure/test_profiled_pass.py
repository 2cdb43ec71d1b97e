import opbench
from opbench.measure.profiled_pass import summarise
from opbench.profiles.model import Kind, RangeWork, Row
from opbench.profiles.reading import read_profile
from tests.running import FAULTS, fragile


def test_real_nsys_gives_each_cases_range_and_a_crash_loses_one(nsys, config, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_PASSWORD", "hunter2-hunter2")
    cases = config(fragile("none", "segfault_under_nsys", "slow"))
    options = {
        "plugins": FAULTS,
        "budget": 0.05,
        "device": "cpu",
        "direction": "forward",
        "out": tmp_path / "run",
    }
    found = opbench.run(
        cases, frameworks="torch:faulty,paddle", profiler="nsys", keep_profiles=True, **options
    )
    quick, crashed, slow = found.rows
    assert [row.status for row in found.rows] == ["ok", "crashed", "ok"]
    assert "under nsys" in crashed.reason and crashed.wall.ratio
    assert 0 < quick.subject.profiled.range_ns < 2e6 <= slow.subject.profiled.range_ns
    assert 0 < slow.baseline.profiled.range_ns < 2e6
    assert [row.gpu for row in found.rows] == [None] * 3
    assert found.info.machines[0].profiler == "nsys" and found.info.finished
    kept = list((tmp_path / "run" / "profiles").iterdir())
    assert [read_profile(path).of(Kind.RANGE)[0].name[:8] for path in kept] == ["fragile/"] * 2
    assert not any(b"PATH=" in path.read_bytes() for path in kept)
    assert not any(
        b"hunter2" in path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()
    )


def work(*rows, unattributed=0):
    activities = tuple(Row(kind=kind, name=name, count=count, total_ns=ns) for kind, name, count, ns in rows)
    return RangeWork(range_ns=10_000, activities=activities, unattributed=unattributed)


BUSY = work((Kind.KERNEL, "gemm", 20, 6000), (Kind.MEMCPY, "DtoD", 10, 1500), (Kind.MEMSET, "set", 10, 500))


def test_gpu_time_is_itemised_per_call():
    seen = summarise("nsys", [BUSY] * 3, 10, on_gpu=True)
    assert seen.samples_ns == (800, 800, 800)
    assert [seen.total_ns(kind) for kind in ("kernel", "memcpy", "memset")] == [600, 150, 50]
    assert (seen.launches, seen.range_ns, seen.launch_overhead_ns) == (2, 1000, 200)


def test_missing_work_is_never_a_time():
    for rounds, problem in (
        ([work()], "no work"),
        ([BUSY, work()], "only 1 of 2 rounds"),
        ([BUSY, work(unattributed=2)], "lost the launches of 2"),
    ):
        seen = summarise("nsys", rounds, 10, on_gpu=True)
        assert (seen.samples_ns, seen.launches) == ((), None)
        assert problem in seen.problem
