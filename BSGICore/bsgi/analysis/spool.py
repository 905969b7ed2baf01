"""The views that a run has read for their fingerprints, kept so that analysing them need not decode them again."""

import io
import pickle
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryFile

from bsgi.reading import Entry, View

_MOST_BYTES = 2**30


class Spool:
    """A temporary file, which the system removes however the process ends. What it has no room for is read again."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._file = TemporaryFile(buffering=0) if most_bytes else io.BytesIO()  # noqa: SIM115 - see `close`
        self._most_bytes = most_bytes
        self._places: dict[str, tuple[int, int]] = {}

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Spool, (0,)  # a worker seldom analyses the views that it read, so it keeps none

    def keep(self, entry: Entry, view: View) -> None:
        if not entry.held and (end := self._file.seek(0, io.SEEK_END)) < self._most_bytes:
            with suppress(OSError):  # the temporary folder is full
                if self._file.write(packed := pickle.dumps(view)) == len(packed):
                    self._places[entry.checksum] = end, len(packed)

    def filled(self, entry: Entry) -> Entry:
        """The entry, holding its view if that was kept."""
        if entry.checksum in self._places:
            start, length = self._places[entry.checksum]
            self._file.seek(start)
            return replace(entry, held=pickle.loads(self._file.read(length)))
        return entry

    def close(self) -> None:
        self._file.close()
