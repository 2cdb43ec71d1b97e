import numpy as np
import pytest

from opbench.results.statistics import Estimate, estimate, judge, paired_ratio
from opbench.terms import Verdict


@pytest.mark.parametrize(
    ("count", "low", "high"), [(5, None, None), (6, 1, 6), (9, 2, 8), (20, 6, 15), (100, 40, 61)]
)
def test_the_interval_is_the_sign_tests(count, low, high):
    assert estimate(range(1, count + 1)) == Estimate((count + 1) / 2, low, high)


def test_the_interval_holds_the_median_of_skewed_noise():
    rng = np.random.default_rng(0)
    found = [estimate(rng.lognormal(size=30)) for _ in range(2000)]
    assert 0.945 < np.mean([item.low <= 1 <= item.high for item in found]) < 0.98


def test_pairing_cancels_what_slows_a_whole_round():
    machine = [1, 9, 2, 7, 3, 8, 5, 4]
    ratio = paired_ratio([1.25 * speed for speed in machine], machine)
    assert ratio == Estimate(1.25, 1.25, 1.25)
    assert paired_ratio([0.0], [1.0]) is None


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        ((0.95, 0.9, 0.99), Verdict.BETTER),
        ((1.05, 1.01, 1.2), Verdict.WORSE),
        ((1.04, 1.03, 1.06), Verdict.EQUAL),
        ((1.3, 0.99, 1.6), Verdict.INCONCLUSIVE),
        ((1.0, 0.9, 1.1), Verdict.INCONCLUSIVE),
        ((3.0,), Verdict.INCONCLUSIVE),
    ],
)
def test_verdicts(ratio, verdict):
    found, reason = judge(Estimate(*ratio))
    assert found is verdict
    assert bool(reason) == (verdict is Verdict.INCONCLUSIVE)
