import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opbench.errors import OpbenchError
from opbench.jsonfile import read_json, strict_json

VALUES = st.recursive(
    st.none() | st.integers() | st.text('ab"\\/*#,]} \n\u00a0'),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/,", max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


def test_comments_and_trailing_commas(config):
    text = '// top\n{"a": [1, 2, /* two */], # why\n "url": "http://x/*y*/,]",}'
    assert read_json(config(text)) == {"a": [1, 2], "url": "http://x/*y*/,]"}


@given(VALUES)
def test_plain_json_is_untouched(config, value):
    assert read_json(config(json.dumps(value, ensure_ascii=False))) == value


@given(st.text('{}[]",:/*\\1a \n', max_size=30))
def test_anything_else_parses_or_is_explained(config, text):
    path = config(text)
    with contextlib.suppress(ValueError):
        expected = json.loads(text)
        assert read_json(path) == expected
    try:
        read_json(path)
    except OpbenchError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1, "a": 2}', 'duplicate key "a"'),
        ("/* c */\n{'a': 1}", "line 2, column 2.*double quotes"),
        ('{"a": True}', "true in lower case"),
        ('{"a": [1, 2', "ends too early"),
        (" \n", "empty"),
        ("[,]", "not JSON"),
        ("[" * 100_000, "limit of 32 levels"),
    ],
    ids=range(7),
)
def test_errors(config, text, message):
    with pytest.raises(OpbenchError, match=message):
        read_json(config(text))


def test_strict_json_spells_out_what_is_not_finite():
    assert strict_json({"a": (float("nan"), float("-inf"), 1.5)}) == '{"a": ["nan", "-inf", 1.5]}'
