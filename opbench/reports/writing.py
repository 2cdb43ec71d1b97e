"""Writing a comparison in each format."""

from collections.abc import Iterable
from pathlib import Path

from opbench.errors import unknown
from opbench.files import replacing, writing
from opbench.reports.options import ReportOptions
from opbench.reports.report import Report
from opbench.results.changes import load_changes
from opbench.results.comparison import Comparison

__all__ = ["DEFAULT_FORMATS", "FILE_NAMES", "ReportOptions", "render", "write_report", "write_reports"]

FILE_NAMES = {
    "json": "report.json",
    "text": "report.txt",
}
DEFAULT_FORMATS = ("json",)
_DEFAULT_OPTIONS = ReportOptions()


def write_reports(
    comparison: Comparison,
    folder: Path,
    options: ReportOptions = _DEFAULT_OPTIONS,
    formats: Iterable[str] = DEFAULT_FORMATS,
) -> list[Path]:
    """Write into a run's folder. If that holds a record of what changed, the reports show it."""
    return write_report(Report(comparison, options, load_changes(folder)), folder, formats)


def write_report(report: Report, folder: Path, formats: Iterable[str] = DEFAULT_FORMATS) -> list[Path]:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name in formats:
        content = render(report, name)
        paths.append(folder / FILE_NAMES[name])
        with replacing(paths[-1]) as scratch:
            scratch.write_bytes(content)
    return paths


def render(report: Report, name: str) -> bytes:
    from opbench.reports.json_report import render_json
    from opbench.reports.terminal import render_text

    if name not in FILE_NAMES:
        raise unknown("format", name, FILE_NAMES)
    return {"json": render_json, "text": render_text}[name](report).encode()
