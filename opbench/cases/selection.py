"""Choosing cases with `-k`."""

import fnmatch
from collections.abc import Sequence

from opbench.cases.model import Case


def matches(case: Case, filters: Sequence[str]) -> bool:
    """Whether any filter picks the case. With no filter, every case is picked.

    A filter is a case's id, a part of its name, or a pattern with `*` or `?` for the whole name.
    """
    name = case.name.lower()
    for text in map(str.lower, filters):
        # Sweeps put brackets in names, so they are not wildcards.
        if text == case.id or text in name or fnmatch.fnmatchcase(name, text.replace("[", "[[]")):
            return True
    return not filters
