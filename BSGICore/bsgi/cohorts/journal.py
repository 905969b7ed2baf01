"""Finished work on disk, so that a run that was stopped goes on from where it was."""

import json
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from bsgi.core.files import MAX_FILE_BYTES, file_checksum, plain, value_checksum
from bsgi.core.version import VERSION
from bsgi.errors import BSGIError

JOURNAL_FILE = ".journal"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Journal:
    """JSON values by key. A key holds only for the same `settings` and the same version of BSGI.

    It is an SQLite file that one process holds at a time, so a kill or a full disk loses the last entry at most.
    """

    def __init__(self, path: Path, settings: Any) -> None:
        self._path = path
        self._scope = value_checksum([VERSION, settings])
        self._database = sqlite3.connect(path, isolation_level=None, timeout=0)
        try:
            # An exclusive write-ahead log needs no shared memory, which network drives lack.
            for pragma in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
                self._execute(f"PRAGMA {pragma}")
            self._execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT)")
            self.was_killed = bool(self.get("open"))
            self.put("open", True)
        except BSGIError:
            self._database.close()
            raise

    @classmethod
    def peek(cls, path: Path, settings: Any, key: Any) -> Any:
        """As `get`, before a run holds the journal. None if there is none, or if it cannot be opened."""
        with suppress(BSGIError):
            if path.is_file():
                with closing((journal := cls(path, settings))._database):
                    journal.put("open", journal.was_killed)
                    return journal.get(key)
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.put("open", False)
        finally:
            self._database.close()

    def get(self, key: Any) -> Any:
        """The value kept for a JSON-ready `key`, or None."""
        row = self._execute("SELECT value FROM entries WHERE key = ?", self._digest(key))
        return json.loads(row[0]) if row else None

    def put(self, key: Any, value: Any) -> Any:
        """Keep `value`, and return it as `get` will."""
        text = json.dumps(value, default=plain)
        self._execute("REPLACE INTO entries VALUES (?, ?)", self._digest(key), text)
        return json.loads(text)

    def _digest(self, key: Any) -> str:
        return value_checksum([self._scope, key])

    def _execute(self, statement: str, *values: str) -> Any:
        try:
            return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            remedy = "Delete it to work everything out anew" if error.sqlite_errorcode in _DAMAGED else "Run again"
            raise BSGIError(f"{self._path}, the list of finished work: {error}. {remedy}.") from error


def input_checksum(path: Path | None) -> str:
    """A key for what a file or folder holds now. Dates are not trusted: copying and syncing tools preserve them."""
    if path is None:
        return ""
    try:
        found = path.stat()
        if stat.S_ISDIR(found.st_mode):
            files = sorted(file for file in path.rglob("*") if file.is_file())
            return value_checksum({file.relative_to(path).as_posix(): input_checksum(file) for file in files})
        if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_FILE_BYTES:
            return "unreadable"  # no reader takes it, and going through it might never end
        return file_checksum(path)
    except OSError as error:
        return type(error).__name__  # reading the input will say what is wrong with it
