import pytest

from opbench.units import duration, printable, size


@pytest.mark.parametrize(
    ("ns", "text"),
    [(None, "-"), (0, "0 ns"), (999.6, "1.00 µs"), (12_345, "12.3 µs"), (1.5e8, "150 ms"), (4e12, "4,000 s")],
)
def test_duration(ns, text):
    assert duration(ns) == text


def test_size():
    assert (size(64), size(3 * 2**19)) == ("64 B", "1.50 MB")


def test_printable_disarms_and_cuts():
    assert printable("a\x1b[31m\n卷") == "a\\x1b[31m\\n卷"
    assert printable("abcdef", 4) == "abc…"
