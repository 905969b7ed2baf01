"""Reading views for the scene. It needs only bundled packages, and runs in Slicer or in the job process."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bsgi.core import Progress, Update, silent
from bsgi.errors import InputError
from bsgi.reading import Entry, View

MOST_VIEWS = 48


@dataclass(frozen=True)
class Loaded:
    """A view with the files that it came from, or the reason why an input gave none."""

    view: View | None = None
    files: tuple[Path, ...] = ()
    problem: str = ""


def read_views(inputs: Sequence[Path], progress: Progress = silent) -> Iterator[Loaded]:
    from bsgi.reading import find_inputs

    entries = find_inputs(inputs, progress=progress)
    if (count := sum(not entry.problem for entry in entries)) > MOST_VIEWS:
        where = ", ".join(map(str, inputs))
        raise InputError(f"{where} holds {count} views, and the panel shows {MOST_VIEWS}. Run it as a cohort.")
    for done, entry in enumerate(entries):
        progress(Update("Reading", done, len(entries)))
        yield read_entry(entry)


def read_entry(entry: Entry) -> Loaded:
    try:
        return Loaded(entry.read(), entry.paths)
    except (InputError, OSError) as error:
        return Loaded(problem=str(error))


def demo_views() -> Iterator[Loaded]:
    """The study of `bsgi demo`, by way of the same DICOM files."""
    from bsgi.analysis import write_demo_study

    with tempfile.TemporaryDirectory() as folder:
        for loaded in read_views(write_demo_study(Path(folder))):
            yield replace(loaded, files=())
