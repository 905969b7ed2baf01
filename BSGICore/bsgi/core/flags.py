"""Flags: what a reader of a result should know about it."""

from collections.abc import Iterable
from typing import Self


class Flag(str):
    """A sentence for people, with a `code` for programs. The sentence may be reworded; the code stays."""

    code: str

    def __new__(cls, code: str, sentence: str) -> Self:
        flag = super().__new__(cls, sentence)
        flag.code = code
        return flag

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))


def has_flag(flags: Iterable[Flag], *codes: str) -> bool:
    """Whether any flag has one of the codes."""
    return any(flag.code in codes for flag in flags)


def flag_cells(flags: Iterable[Flag]) -> dict[str, list[str]]:
    """The two cells of a table's row that hold its flags. Each flag is there once."""
    distinct = list(dict.fromkeys(flags))
    return {"flags": [*distinct], "flag_codes": [flag.code for flag in distinct]}
