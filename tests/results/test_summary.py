import pytest

from opbench.results.comparison import compare_sides
from opbench.results.summary import Metric, Outcome, summarise
from opbench.results.weights import model_times
from opbench.terms import Agreement, CallKind, Status
from tests.builders import (
    BACKWARD,
    FORWARD,
    accuracy,
    case,
    comparison,
    degenerate_runs,
    pair,
    result,
    side,
    varied_run,
)


def only(rows):
    (summary,) = summarise(rows)
    return summary


def test_counts_every_row_once_and_no_gradientless_row():
    (tally,) = only(compare_sides(varied_run()).rows).overall
    assert tally.cases == {
        "better": 5,
        "equal": 2,
        "worse": 4,
        "inconclusive": 1,
        "unsupported": 1,
        "failed": 1,
    }


def test_groups_by_device_direction_dtype_and_metric():
    groups = only(compare_sides(varied_run("gpu:0")).rows).groups
    scopes = [
        ("gpu", FORWARD, "float16", 1),
        ("gpu", FORWARD, "float32", 11),
        ("gpu", BACKWARD, "float32", 2),
    ]
    found = [(each.metric, each.device, each.direction, each.dtype, each.total) for each in groups]
    assert found == [(metric, *scope) for metric in Metric for scope in scopes]


def test_the_mean_is_geometric_and_says_what_it_leaves_out():
    view = result("t/view", side("paddle", 1, kind=CallKind.VIEW), side("torch", 1000))
    absent = result("t/absent", side("paddle", 1), side("torch", status=Status.UNSUPPORTED))
    (tally,) = only(comparison(pair("a/a", 800, 100), pair("a/b", 50, 100), view, absent).rows).overall
    assert tally.mean_ratio == pytest.approx(2)
    assert tally.left_out == 2


def test_baselines_are_never_mixed():
    summaries = summarise(compare_sides(degenerate_runs()["three sides"]).rows)
    assert {each.pair.baseline: each.overall[0].mean_ratio for each in summaries} == pytest.approx(
        {"torch": 2, "jax": 0.5}
    )


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([50, 100], "better"),
        ([200, 100], "worse"),
        ([50, 200], "mixed"),
        ([100, 100], "equal"),
        ([50, None], "failed"),
    ],
)
def test_an_op_takes_the_verdict_of_its_cases(times, expected):
    results = [
        result(
            f"relu/{index}", side("paddle", ns, status=Status.OK if ns else Status.ERROR), side("torch", 100)
        )
        for index, ns in enumerate(times)
    ]
    assert only(comparison(*results).rows).overall[0].ops == {Outcome(expected): 1}


@pytest.mark.parametrize("name", ["one side", "accuracy only"])
def test_no_verdicts_are_counted_where_no_times_were_compared(name):
    assert only(compare_sides(degenerate_runs()[name]).rows).overall == ()


def test_a_mismatch_is_in_neither_the_mean_nor_a_weighted_total():
    wrong = pair(case("a/wrong", weight=1), 1, 100, accuracies=[accuracy(verdict=Agreement.MISMATCH)])
    rows = comparison(pair(case("a/right", weight=1), 200, 100), wrong).rows
    (tally,), (total,) = only(rows).overall, model_times(rows)
    assert (tally.mean_ratio, tally.left_out) == (pytest.approx(2), 1)
    assert (total.ratio, total.left_out) == (2, 1)
