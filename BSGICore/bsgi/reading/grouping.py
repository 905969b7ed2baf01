"""Views into studies and breasts, and images that were given twice."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar


class Located(Protocol):
    @property
    def patient(self) -> str: ...
    @property
    def study(self) -> str: ...
    @property
    def side(self) -> str: ...


Item = TypeVar("Item", bound=Located)


@dataclass(frozen=True)
class Study(Generic[Item]):
    patient: str
    study: str
    items: list[Item] = field(default_factory=list)

    @property
    def breasts(self) -> dict[str, list[Item]]:
        """The views of each side that has any, right first."""
        return {side: views for side in "RL" if (views := [item for item in self.items if item.side == side])}


def group_studies(items: Iterable[Item]) -> list[Study[Item]]:
    """Studies in order of first appearance. A view with neither a patient ID nor a study UID stands alone."""
    studies: dict[Hashable, Study[Item]] = {}
    for index, item in enumerate(items):
        key = (item.patient, item.study) if item.patient or item.study else index
        studies.setdefault(key, Study(item.patient, item.study)).items.append(item)
    return list(studies.values())


def find_duplicates(fingerprints: Iterable[str | None]) -> dict[int, int]:
    """For each repeated fingerprint, its index and that of its first appearance. Blank ones repeat nothing."""
    first: dict[str, int] = {}
    earliest = {index: first.setdefault(mark, index) for index, mark in enumerate(fingerprints) if mark}
    return {index: original for index, original in earliest.items() if index != original}
