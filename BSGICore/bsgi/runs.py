"""The record of how a result was made, and the guard that keeps one run from overwriting another."""

import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bsgi.core.files import plain, read_json, write_json
from bsgi.core.version import VERSION
from bsgi.errors import InputError

RUN_FORMAT = 1
RUN_FILE = "run.json"
NOTICE = "For research use. Not for diagnosis or treatment."
_LIBRARIES = ("numpy", "scipy", "sklearn", "onnxruntime", "torch", "pydicom", "SimpleITK")


def versions() -> dict[str, str]:
    """Versions of BSGI, Python and those numerical libraries that this process has loaded."""
    loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return {"bsgi": VERSION, "python": platform.python_version(), **loaded}


@contextmanager
def run_folder(out: Path, command: str, settings: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Hold `out` for one run, and keep its `run.json`. What the block adds to the yielded record is saved too.

    `settings` is everything that decides the results, with seeds and checksums. The folder must be new, empty, or
    from a run with the same command and settings, which may then be resumed.
    """
    record = {"format_version": RUN_FORMAT, "notice": NOTICE, "command": command, "settings": plain(settings)}
    require_same_run(out, command, settings)
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{out}: another run is writing here. Wait for it or choose another folder.") from None
    try:
        require_same_run(out, command, settings)  # another run may have come and gone since the first look
        write_json(out / RUN_FILE, record | {"versions": versions(), "finished": False})
        yield record
        write_json(out / RUN_FILE, record | {"versions": versions(), "finished": True})
    finally:
        lock.release()


def require_same_run(out: Path, command: str, settings: Mapping[str, Any]) -> None:
    """Raise if `run_folder` would refuse `out` for what it holds."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file, and the results need a folder.")
    if not (out / RUN_FILE).exists():
        if any(not entry.name.startswith(".") for entry in out.iterdir()):
            raise InputError(f"{out} holds other files. Choose a new or empty folder.")
        return
    try:
        earlier = read_json(out / RUN_FILE)
        before = {"command": earlier["command"], **earlier["settings"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{out / RUN_FILE} is not the record of a BSGI run. Choose another folder.") from error
    now = {"command": command, **plain(settings)}
    if changed := sorted(key for key in before | now if before.get(key) != now.get(key)):
        version = earlier.get("versions", {}).get("bsgi", VERSION)
        run = "an earlier run" if version == VERSION else f"a run of BSGI {version}"
        raise InputError(f"{out} holds {run} with different {', '.join(changed)}. Choose another folder.")
