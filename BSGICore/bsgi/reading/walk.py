"""List the files in a folder that could be inputs, in a stable order."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from bsgi.core.files import read_json
from bsgi.errors import InputError

_NOT_IMAGES = (
    *(".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".json", ".xml", ".yaml", ".yml", ".ini", ".inf", ".log"),
    *(".txt", ".md", ".pdf", ".doc", ".docx", ".html", ".htm", ".css", ".js", ".py", ".exe", ".dll", ".mrml"),
    *(".seg.nrrd", ".safetensors", "dicomdir", "thumbs.db", "readme", "license", "version", "lockfile"),
)
# Each of these marks a folder that BSGI wrote, by a key that no other program's file of that name is likely to have.
_MARKS = {"run.json": "notice", "study.json": "format_version", "export.json": "first_outlined_with"}
_RESULT_FOLDERS = ("studies", "corrections")


def files_under(folder: Path, exclude: Collection[Path] = ()) -> list[Path]:
    """Every file but hidden ones, documents and earlier results. No image is opened.

    A folder that cannot be listed is returned as if it were a file, so that it is reported and not lost.
    """
    seen = {path.resolve() for path in exclude} | {folder.resolve()}
    if (command := _own_record(folder).get("command")) in ("analyze", "demo"):  # the demo's images lie in it
        seen |= {(folder / name).resolve() for name in _RESULT_FOLDERS}
    elif command and _holds_results(folder):
        raise InputError(f"{folder} holds the results of `bsgi {command}`. Give the folder of the images.")
    found: list[Path] = []
    unlisted: list[OSError] = []
    for root, folders, names in os.walk(folder, onerror=unlisted.append, followlinks=True):
        found += [Path(root, name) for name in sorted(names) if may_be_image(name)]
        kept = []
        for name in sorted(folders):
            real = Path(root, name).resolve()
            if not (name.startswith((".", "__MACOSX")) or real in seen or _holds_results(real)):
                kept.append(name)
                seen.add(real)
        folders[:] = kept
    return found + [Path(error.filename) for error in unlisted]


def may_be_image(name: str) -> bool:
    return not name.startswith(".") and not name.lower().endswith(_NOT_IMAGES)


def _own_record(folder: Path) -> dict[str, Any]:
    """The record of the run or export that wrote `folder`; empty if BSGI did not."""
    for name, key in _MARKS.items():
        with suppress(OSError, ValueError):
            if isinstance(record := read_json(folder / name), dict) and key in record:
                return record
    return {}


def _holds_results(folder: Path) -> bool:
    """Simulated images are the only output that is meant as an input."""
    record = _own_record(folder)
    return bool(record) and not str(record.get("command")).startswith("simulate")
