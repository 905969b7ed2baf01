"""One input of a run: a view or a DCE exam."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bsgi.core.flags import Flag
from bsgi.core.identity import Identity
from bsgi.core.image import View
from bsgi.errors import InputError
from bsgi.reading.loading import read_view
from bsgi.reading.marks import Mark
from bsgi.reading.modality import UNSTATED

if TYPE_CHECKING:
    from bsgi.reading.dce.exam import Exam
    from bsgi.tables.cases import Case


@dataclass(frozen=True)
class Header:
    """What a planar DICOM file says about its acquisition. Text that is not known is blank."""

    modality: str
    identity: Identity
    series: str
    instance: str
    camera: str
    simulated: bool
    description: str  # the operator's text, without the head's name
    head: int | None  # which head a file of one head says it holds
    detectors: int
    orientations: tuple[tuple[float, ...], ...]  # of each detector; empty where not given
    shape: tuple[int, int, int]
    spacing_mm: tuple[float, float] | None
    acquired: datetime | None
    flags: tuple[Flag, ...]

    def to_record(self) -> dict[str, Any]:
        flags = [(flag.code, flag) for flag in self.flags]
        return vars(self) | {"acquired": self.acquired and self.acquired.isoformat(), "flags": flags}

    @classmethod
    def from_record(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_record` and JSON."""
        typed = {
            "identity": Identity(*fields["identity"]),
            "orientations": tuple(map(tuple, fields["orientations"])),
            "shape": tuple(fields["shape"]),
            "spacing_mm": fields["spacing_mm"] and tuple(fields["spacing_mm"]),
            "acquired": fields["acquired"] and datetime.fromisoformat(fields["acquired"]),
            "flags": tuple(Flag(*flag) for flag in fields["flags"]),
        }
        return cls(**{**fields, **typed})


@dataclass(frozen=True, eq=False)
class Entry:
    """What headers and the cases table say about an input. Text that is not known is blank."""

    source: str
    paths: tuple[Path, ...] = ()  # absolute
    modality: str = ""
    identity: Identity = field(default_factory=Identity)
    status: str = "ok"
    problem: str = ""  # why the status is not `ok`
    flags: tuple[Flag, ...] = ()
    corrections: Mapping[str, Any] = field(default_factory=dict)  # the table's arguments for `read_view`
    companions: tuple[tuple[Path, ...], ...] = ()  # the files of other two-head views of the study
    read_with: "tuple[Entry, ...]" = ()  # the views of its study, where each row is scored as a task of its own
    marks: tuple[Mark, ...] = ()  # the masks and boxes of all the rows that name it
    table_rows: tuple[Mapping[str, str], ...] = ()  # the cells of those rows, with `lesion_id` and `side` spelt our way
    checksum: str = ""  # of its files and of all that was said about them, once a run has worked it out
    fingerprint: str = ""  # of its pixels, once a run has read them
    case: "Case | None" = None
    exam: "Exam | None" = None
    header: Header | None = None  # of a gamma file
    held: View | None = None  # a view that is in memory already

    @classmethod
    def holding(cls, view: View) -> Self:
        return cls(view.source, modality=view.modality, identity=view.identity, held=view)

    @property
    def patient(self) -> str:
        return self.identity.patient

    @property
    def study(self) -> str:
        return self.identity.study

    @property
    def side(self) -> str:
        return self.identity.side

    @property
    def view(self) -> str:
        return self.identity.view

    @property
    def acquired(self) -> datetime | None:
        described = self.held or self.header
        return described.acquired if described else None

    def at_frame(self, frame: int) -> Self:
        """One frame of a clip, counted from 1."""
        return replace(self, corrections={**self.corrections, "frame": frame})

    def refused(self, problem: str, status: str = InputError.status) -> Self:
        return replace(self, status=status, problem=problem)

    def read(self) -> View:
        if self.problem or self.exam:
            raise InputError(self.problem or f"{self.source} is an MRI exam, not a planar view.")
        view = self.held or read_view(*self.paths, **self.corrections, companions=self.companions)
        modality = self.modality if view.modality in UNSTATED else view.modality  # as a run has settled it
        return replace(view.identified_as(self.identity), source=self.source, modality=modality)
