"""List the files in a folder that could be inputs, in a stable order."""

import os
from collections.abc import Collection
from pathlib import Path

from bsgi.core.files import read_json

_NOT_IMAGES = (
    *(".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".json", ".xml", ".yaml", ".yml", ".ini", ".inf", ".log"),
    *(".txt", ".md", ".pdf", ".doc", ".docx", ".html", ".htm", ".css", ".js", ".py", ".exe", ".dll", ".mrml"),
    *(".seg.nrrd", ".safetensors", "dicomdir", "thumbs.db", "readme", "license", "version", "lockfile"),
)
_RESULT_COMMANDS = ("analyze", "demo")
_RESULT_FOLDERS = ("studies", "corrections")


def files_under(folder: Path, exclude: Collection[Path] = ()) -> list[Path]:
    """Every file but hidden ones, documents and earlier results. No image is opened.

    A folder that cannot be listed is returned as if it were a file, so that it is reported and not lost.
    """
    seen = {path.resolve() for path in exclude} | {folder.resolve()}
    if _holds_results(folder):
        seen |= {(folder / name).resolve() for name in _RESULT_FOLDERS}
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


def _holds_results(folder: Path) -> bool:
    try:
        return read_json(folder / "run.json")["command"] in _RESULT_COMMANDS
    except (OSError, ValueError, KeyError, TypeError):
        return False
