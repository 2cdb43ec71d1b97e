import pytest

from opbench.measure.cards import Card, disturbances, pick_visible

CARDS = [Card(index, f"GPU-{index}abc", "card", (9, 0)) for index in range(4)]


@pytest.mark.parametrize(
    ("variable", "indices"), [("2, 0", [2, 0]), ("GPU-3a", [3]), ("1,-1,2", [1]), ("", []), ("7", [])]
)
def test_visible_devices_are_read_as_cuda_reads_them(variable, indices):
    assert [card.index for card in pick_visible(CARDS, variable)] == indices


def test_only_what_spoils_a_measurement_is_a_warning():
    assert disturbances(0x1 | 0x2, 345, -1) == []
    assert disturbances(0x4 | 0x20, 1200, 2) == [
        "The GPU was throttled by its power cap and heat, to 1200 MHz.",
        "Other processes were using the GPU: 2.",
    ]
