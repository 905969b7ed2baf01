"""What the analysis of one visit found. Paths are relative to the results folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bsgi.core.files import plain
from bsgi.core.flags import Flag, flag_cells
from bsgi.core.identity import Identity
from bsgi.reading import Entry
from bsgi.tables import Row
from bsgi.visits.frame import BreastFrame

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
    score: float | None = None  # its suspicion, from 0 to 1
    origin: str = "automatic"  # or that of its `UserOutline`
    lesion_id: str = ""  # of its `UserOutline`; the others get theirs when the patient's visits are matched
    centre: tuple[float, ...] = ()  # its centroid, as an index of the mask's array

    def row(self) -> Row:
        cells = {"source": self.entry.source, "rank": self.rank, "mask": self.mask, "score": self.score}
        cells |= {"outline": self.origin} | self.measures
        cells |= flag_cells(self.flags) | identity_cells(self.entry.identity)
        return cells | {"view": self.entry.view, "lesion_id": self.lesion_id}


@dataclass(frozen=True)
class BreastImage:
    """One breast as one input shows it, in the form in which visits are compared.

    An array index lies `(index - landmark) @ steps_mm` from the landmark. Without a landmark, as in a sonogram, lesions
    have no place by which to know them again, and one that is not seen is never called gone.
    """

    entry: Entry  # with the side
    file: str  # a NRRD on the grid of the input's masks
    unit: float = 1.0  # the file's values are divided by this, and can then be compared between visits
    landmark: tuple[float, ...] = ()  # the array index of a point that every visit shows, such as the nipple
    steps_mm: Sequence[Sequence[float]] = ()  # for each array axis, one step along it, in the breast's own directions
    normal: float = 0.0  # what normal tissue shows, in that unit. If it is above 0, much less than this is air

    def row(self) -> Row:
        cells = {name: value for name, value in vars(self).items() if name != "entry"}
        return plain(cells) | {"source": self.entry.source, "side": self.entry.side}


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
    images: Sequence[BreastImage] = ()  # of each breast in each input that was searched or outlined

    def places(self) -> dict[str, list[float]]:
        """By its mask, where each outline lies in its breast, if that is known."""
        frames = {
            (image.entry.source, image.entry.side): BreastFrame(image.landmark, image.steps_mm)
            for image in self.images
            if len(image.landmark)
        }
        return {
            each.mask: frame.place_of(each.centre).tolist()
            for each in self.outlines
            if len(each.centre) and (frame := frames.get((each.entry.source, each.entry.side)))
        }


def identity_cells(identity: Identity) -> Row:
    return {name: getattr(identity, name) for name in ("patient", "study", "visit", "date", "phase", "side")}
