"""The lists of what BSGI can work with. Lower layers look things up here, and `analysis.catalogue` fills them in."""

import pkgutil
from collections.abc import Iterator
from typing import Any

from bsgi.errors import InputError


class Registry:
    """Things by name. One that is given as `module:attribute` is imported when it is first used."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, Any] = {}

    def __setitem__(self, name: str, entry: Any) -> None:
        self._entries[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries:
            raise InputError(f"This version of BSGI has no {self._kind} {name!r}. It has {', '.join(self)}.")
        entry = self._entries[name]
        return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)


MODALITIES = Registry("modality")
RECIPES = Registry("recipe")
