"""Views into studies and breasts, and images that were given twice."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bsgi.core.identity import separate_visits
from bsgi.core.image import View
from bsgi.reading.entry import Entry

Item = TypeVar("Item", View, Entry)


@dataclass(frozen=True)
class Study(Generic[Item]):
    """The views of one visit or, where a visit has early and delayed images, of one phase."""

    patient: str
    study: str
    phase: str
    items: list[Item] = field(default_factory=list)

    @property
    def breasts(self) -> dict[str, list[Item]]:
        """The views of each side that has any, right first."""
        return {side: views for side in "RL" if (views := [item for item in self.items if item.side == side])}


def group_studies(items: Iterable[Item]) -> list[Study[Item]]:
    """Studies in order of first appearance. A view with neither a patient ID nor a study UID stands alone."""
    given = list(items)
    identities = separate_visits([item.identity for item in given], [item.acquired for item in given])
    studies: dict[Hashable, Study[Item]] = {}
    for index, (item, identity) in enumerate(zip(given, identities, strict=True)):
        key = (identity.patient, identity.study, identity.phase)
        studies.setdefault(key if identity.is_known else index, Study(*key)).items.append(item)
    return list(studies.values())


def find_duplicates(fingerprints: Iterable[str | None]) -> dict[int, int]:
    """For each repeated fingerprint, its index and that of its first appearance. Blank ones repeat nothing."""
    first: dict[str, int] = {}
    earliest = {index: first.setdefault(mark, index) for index, mark in enumerate(fingerprints) if mark}
    return {index: original for index, original in earliest.items() if index != original}
