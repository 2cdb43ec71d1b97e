from opbench.reports.markdown import render_markdown
from opbench.reports.report import Report
from opbench.terms import CallKind
from tests.builders import comparison, result, side


def test_the_worst_rows_come_first_and_the_rest_are_counted():
    results = [
        result(f"relu/{number}", side("paddle", 200 + number), side("torch", 100)) for number in range(500)
    ]
    text = render_markdown(Report(comparison(*results)))
    assert "**Worse, by time lost** (the first 10 of 500)" in text
    assert text.index("`relu/499`") < text.index("`relu/490`")
    assert len(text.splitlines()) < 30


def test_it_fits_a_comment_however_many_sides_there_are():
    sides = [side("paddle", 200), *(side(f"build{number}", 100) for number in range(60))]
    text = render_markdown(Report(comparison(*(result(f"relu/{'卷' * 70}{n}", *sides) for n in range(10)))))
    assert len(text.encode()) < 65_536
    assert text.endswith("The rest is left out for length.\n")


def test_a_view_is_named_and_a_missing_mean_is_explained():
    view = result("transpose/a", side("jax", 900), side("torch", 10, kind=CallKind.VIEW))
    text = render_markdown(Report(comparison(view)))
    assert "| 900 ns | 10 ns (view) |" in text and "There is no mean" in text
