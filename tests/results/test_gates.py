from opbench.results.gates import breaches
from opbench.terms import Status
from tests.builders import comparison, result, side


def test_a_baseline_timed_alone_is_no_measurement():
    alone = result("a/a", side("paddle", status=Status.UNSUPPORTED), side("torch", 100))
    assert breaches(comparison(alone), ()) == ["nothing was measured"]


def test_a_subject_timed_alone_or_a_check_of_accuracy_is_one():
    alone = result("a/a", side("paddle", 100), side("torch", status=Status.UNSUPPORTED))
    assert breaches(comparison(alone), ()) == []
    assert breaches(comparison(result("a/a", side("paddle"), side("torch"))), ()) == []
