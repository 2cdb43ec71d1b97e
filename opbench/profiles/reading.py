"""`read_profile`: the one way in. The reader is chosen by a file's content, never by its name."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from opbench.errors import OpbenchError, located
from opbench.profiles import database, nsys_export, nsys_sqlite, nvprof_sqlite
from opbench.profiles.model import Event, Profile


def read_profile(path: Path) -> Profile:
    """Read any profiler's output."""
    with located(path):
        try:
            return _read_file(path)
        except OSError as error:
            raise OpbenchError(f"cannot read it: {error.strerror or error}.") from None


def _read_file(path: Path) -> Profile:
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(database.MAGIC):
        return database.read_database(path, _describe)
    if head.startswith(nsys_export.REPORT_MAGIC):
        return _read_report(path)
    raise OpbenchError("this is not the output of a profiler that opbench knows.")


def _describe(opened: database.Database) -> database.Layout:
    for reader in (nsys_sqlite, nvprof_sqlite):
        if reader.recognises(opened):
            layout: database.Layout = reader.describe(opened)
            return layout
    raise OpbenchError("this SQLite database is not from nsys or nvprof.")


def _read_report(path: Path) -> Profile:
    nsys = nsys_export.find_nsys()
    if nsys is None:
        raise OpbenchError(
            f"only nsys can open an nsys report. {nsys_export.INSTALL_NSYS} "
            "Or run `nsys export --type=sqlite` where it is installed, and give the .sqlite file."
        )
    scratch = _Scratch()
    # nsys goes by the suffix, and may write beside its input: so it is given a link in a folder of ours.
    link = scratch.folder / ("report.qdrep" if path.suffix == ".qdrep" else "report.nsys-rep")
    link.symlink_to(path.resolve())
    exported = scratch.folder / "report.sqlite"
    nsys_export.export(nsys, link, exported)
    return scratch.kept_for(replace(_read_file(exported), format="nsys report"))


class _Scratch:
    """A temporary folder that lasts as long as anything refers to it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="opbench-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def kept_for(self, profile: Profile) -> Profile:
        """The same profile, whose events can still be read from the folder later."""
        return replace(profile, event_source=profile.event_source and partial(self._events, profile))

    def _events(self, profile: Profile) -> Iterator[Event]:
        yield from profile.events()
