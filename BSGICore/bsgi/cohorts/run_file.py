"""A run whose result is one file. Its record and its journal lie in a folder beside it, `<file>.run`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bsgi.cohorts.journal import JOURNAL_FILE, Journal
from bsgi.core.files import file_checksum, whole_file
from bsgi.errors import InputError


@dataclass(frozen=True)
class FileRun:
    path: Path  # where to write; it becomes the result once the block has succeeded
    journal: Journal
    record: dict[str, Any]  # saved as run.json


@contextmanager
def run_file(out: Path, command: str, settings: Mapping[str, Any]) -> Iterator[FileRun]:
    """Hold `out` for one run. It replaces only its own unedited result, made with the same settings."""
    from bsgi.runs import RUN_FILE, run_folder  # its lock is a package that Slicer's own process lacks

    folder = out.with_name(f"{out.name}.run")
    taken = out.exists() and (out.is_dir() or out.stat().st_size > 0)
    refusal = InputError(f"{out} exists, and is not the unedited result of this run and version. Choose another file.")
    if taken and (out.is_dir() or not (folder / RUN_FILE).exists()):
        raise refusal
    if not taken:
        (folder / RUN_FILE).unlink(missing_ok=True)  # with its result gone, an earlier run has no claim on the name
    with run_folder(folder, command, settings) as record, Journal(folder / JOURNAL_FILE, settings) as journal:
        if taken and not journal.get(["result", file_checksum(out)]):
            raise refusal
        with whole_file(out) as scratch:
            yield FileRun(scratch, journal, record)
            journal.put(["result", file_checksum(scratch)], True)
