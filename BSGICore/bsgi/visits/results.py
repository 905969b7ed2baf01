"""What the analysis of one visit found. Paths are relative to the results folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bsgi.core.flags import Flag, flag_cells
from bsgi.core.identity import Identity
from bsgi.reading import Entry
from bsgi.tables import Row

if TYPE_CHECKING:
    from markupsafe import Markup


@dataclass(frozen=True)
class ViewResult:
    """One input's row of `views.csv`. `measures` holds the columns that are a modality's own."""

    entry: Entry
    status: str = "ok"
    reason: str = ""
    score: float | None = None
    band: str = ""
    flags: tuple[Flag, ...] = ()
    thumbnail: str | None = None
    measures: Row = field(default_factory=dict)

    @classmethod
    def not_done(cls, entry: Entry) -> "ViewResult":
        return cls(entry, entry.status, entry.problem)

    def row(self) -> Row:
        cells: Row = {"source": self.entry.source, "status": self.status, "reason": self.reason}
        cells |= identity_cells(self.entry.identity) | {"view": self.entry.view, "score": self.score, "band": self.band}
        return cells | flag_cells((*self.flags, *self.entry.flags)) | self.measures | {"thumbnail": self.thumbnail}


@dataclass(frozen=True)
class BreastResult:
    identity: Identity
    score: float | None = None
    band: str = ""
    flags: tuple[Flag, ...] = ()
    measures: Row = field(default_factory=dict)

    def row(self) -> Row:
        cells = identity_cells(self.identity) | {"score": self.score, "band": self.band}
        return cells | flag_cells(self.flags) | self.measures


@dataclass(frozen=True)
class OutlineResult:
    entry: Entry  # with the side of the outline
    rank: int  # from 1, the best first
    mask: str
    flags: tuple[Flag, ...] = ()
    measures: Row = field(default_factory=dict)

    def row(self) -> Row:
        cells = {"source": self.entry.source, "rank": self.rank, "mask": self.mask} | self.measures
        return cells | flag_cells(self.flags) | identity_cells(self.entry.identity) | {"view": self.entry.view}


@dataclass(frozen=True)
class ProjectionResult:
    entry: Entry
    projection: str
    score: float
    heatmap: Row = field(default_factory=dict)  # its file, meaning and peak

    def row(self) -> Row:
        cells = {"source": self.entry.source, "projection": self.projection, "view": self.entry.view}
        return cells | identity_cells(self.entry.identity) | {"score": self.score} | self.heatmap


@dataclass(frozen=True)
class VisitResult:
    views: Sequence[ViewResult]  # one for each entry that was read
    breasts: Sequence[BreastResult] = ()
    outlines: Sequence[OutlineResult] = ()
    projections: Sequence[ProjectionResult] = ()
    sections: "Sequence[Markup]" = ()  # of the report
    heatmap_top: float = 1.0  # of the colour scale that all its heatmaps share


def identity_cells(identity: Identity) -> Row:
    return {name: getattr(identity, name) for name in ("patient", "study", "visit", "date", "phase", "side")}
