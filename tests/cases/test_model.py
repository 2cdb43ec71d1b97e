from dataclasses import replace

from opbench.cases.model import Case
from opbench.cases.selection import matches
from opbench.tensors import TensorSpec

CASE = Case("softmax/rows[n=8]", "softmax", "float32", {"x": TensorSpec((8, 10), "float32")}, {"axis": 0})


def test_the_identity_that_histories_are_keyed_by_never_changes():
    assert CASE.id == "0e727bee497c96d8"


def test_identity_is_what_is_computed_and_not_what_it_is_called():
    assert replace(CASE, name="other", weight=3, source="x.json", attrs={"axis": 0.0}).id == CASE.id
    assert replace(CASE, attrs={"axis": 1}).id != CASE.id
    assert replace(CASE, inputs={"x": TensorSpec((10, 8), "float32")}).id != CASE.id


def test_filters():
    for text in ("ROWS", "softmax/*[n=8]", "[n=8]", CASE.id):
        assert matches(CASE, ["conv", text])
    assert matches(CASE, [])
    assert not matches(CASE, ["conv", "*[n=1]"])
