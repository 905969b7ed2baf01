"""The interface between `bsgi analyze` and each kind of imaging."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from bsgi.core.progress import Progress
from bsgi.models.chosen import ChosenModel
from bsgi.reading import Entry, Image, View
from bsgi.reading.marks import OutlineInBox, UserOutline, marked_outlines
from bsgi.tables import Row
from bsgi.visits.options import Options
from bsgi.visits.results import VisitResult


@dataclass(frozen=True)
class Visit:
    """One visit's images, and all that is needed to analyse them."""

    entries: Sequence[Entry]  # that could be read
    unread: Sequence[Entry]
    options: Options
    model: ChosenModel | None  # None if no step needs one
    out: Path
    folder: str  # of this visit, under `out`
    corrected_outlines: Callable[[Entry], list[np.ndarray] | None]  # None unless the user has corrected them
    progress: Progress
    files: list[str] = field(default_factory=list)

    def user_outlines(self, entry: Entry, image: Image | View, outline_in: OutlineInBox) -> list[UserOutline] | None:
        """The outlines to measure in place of a search; None if the user has said nothing of this input.

        Corrections come before the cases table's masks and boxes. An empty list says that there is no lesion.
        `outline_in` is asked for the lesion in each box, which is given as slices of `image`.
        """
        if (masks := self.corrected_outlines(entry)) is not None:
            return [UserOutline(mask, "corrected") for mask in masks]
        return marked_outlines(entry.marks, image, outline_in) if entry.marks else None

    def file(self, name: str) -> str:
        """Claim a file that is about to be written, and return its path under `out`."""
        self.files.append(f"{self.folder}/{name}")
        return self.files[-1]


class Modality(ABC):
    """A kind of imaging. To add one, subclass this and name an instance in `bsgi.analysis.catalogue`."""

    title: ClassVar[str]  # of a visit's report
    task: ClassVar[str]  # on the cards of the models that score it
    shipped_model: ClassVar[str] = ""  # scores it when the run's model is for another modality
    is_large: ClassVar[bool] = False  # an entry is then a whole visit, and one is analysed at a time
    # The columns of `lesions.csv` that `response.csv` compares. The first is the size that decides `change`.
    followed_measures: ClassVar[tuple[str, ...]] = ()
    # For those of them that have been tested: the standard deviation of the log ratio of two visits with no change.
    repeatability: ClassVar[Mapping[str, float]] = {}
    image_meaning: ClassVar[str] = ""  # of the values of its `BreastImage`s, to label a colour scale

    @abstractmethod
    def owns(self, entry: Entry) -> bool:
        """Whether an input is of this modality. Those that come later in the catalogue are asked first."""

    @abstractmethod
    def analyze(self, visit: Visit) -> VisitResult:
        """Write the visit's maps and masks, and return its results and its sections of the report."""

    def best_frame(self, entry: Entry, frames: int) -> int:
        """The frame to analyse, from 1, of a clip for which the user chose none; 0 if the user must choose."""
        return 0

    def check(self, options: Options) -> None:  # noqa: B027 - most have nothing to check
        """Raise now whatever would fail every visit."""

    def seconds_an_entry(self, options: Options, model: ChosenModel | None) -> float:
        """A rough cost, which decides whether more processes are worth starting."""
        return 0.05

    def is_followed(self, outline: Row) -> bool:
        """Whether this row of `lesions.csv` earns its lesion a place in `response.csv`, at every visit."""
        return True

    def follow(self, views: list[Row], lesions: list[Row], breasts: list[Row]) -> None:  # noqa: B027
        """Add columns of its own to the stored rows of one patient's visits. Each outline has its `lesion_id`."""
