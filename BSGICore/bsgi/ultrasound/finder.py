"""Outlines on a scanner's screen: of every mass, or of the one in a box or at a click."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bsgi.core.boxes import Box, bounds
from bsgi.core.image import Image
from bsgi.errors import InputError, UnsuitableError
from bsgi.models.card import ModelCard, read_arrays, read_card
from bsgi.models.model import Arrays
from bsgi.reading import read_case_image
from bsgi.reading.pictures import NoFrameError, proposed_frame
from bsgi.tables.cases import Case
from bsgi.ultrasound.mass import Mass, is_large_enough
from bsgi.ultrasound.outliner.ensemble import MassCandidate, Outliner
from bsgi.ultrasound.outliner.windows import Window
from bsgi.ultrasound.screen import ScanArea, Screen

SHIPPED_MODEL, FOUND_AT = "ultrasound", "mass_found"  # the second names a threshold in a model's card
_NARROWEST_BOX = 6
_MOST_FRAMES = 24  # of a clip that are searched


class Found(NamedTuple):
    """An outline on the whole screen, and the log-odds of the networks that it is a mass."""

    mask: np.ndarray
    strength: float


@dataclass(frozen=True)
class Finder:
    """Outlines masses in 2D sonograms. Points are (row, column), from 0.

    Example:
        >>> mask = bsgi.load_model("ultrasound").finder.at_point(read_image("mass.png"), (80, 120))
    """

    outliner: Outliner
    least_strength: float  # of what is called a mass

    @classmethod
    def saved_in(cls, card: ModelCard, arrays: Arrays) -> Self | None:
        outliner = Outliner.saved_in(arrays)
        return cls(outliner, card.thresholds[FOUND_AT]) if outliner else None

    def search(self, screen: Screen) -> list[Found]:
        """The masses, the strongest first. If there is none, the place that is most like one, if any is."""
        places = self._places(screen)
        sure = [(pane, candidate) for pane, candidate in places if candidate.strength >= self.least_strength]
        found: list[Found] = []
        for pane, candidate in sure or places[:1]:
            mask = pane.on_screen(self.outliner.around(pane.grey, candidate.centre, candidate.box).mask)
            if is_large_enough(mask) and not any((mask & other.mask).any() for other in found):
                found.append(Found(mask, candidate.strength))
        return found

    def in_box(self, image: Image, box: Box) -> np.ndarray:
        """The mass in a box, which is given as slices of rows and columns. It may be up to a quarter too wide."""
        screen, sides = _screen(image), [side.stop - side.start for side in box]
        if min(sides) < _NARROWEST_BOX:
            raise InputError(f"A box needs at least {_NARROWEST_BOX} pixels a side, not {sides[1]} x {sides[0]}.")
        pane = screen.pane_round(box)
        top, left = [side.start for side in box] - pane.corner
        return pane.on_screen(self.outliner.in_box(pane.grey, Window(top, left, *sides)).mask)

    def at_point(self, image: Image, point: Sequence[float]) -> np.ndarray:
        """The mass that holds a point."""
        screen, pixel = _screen(image), [round(each) for each in point]
        if not all(0 <= at < size for at, size in zip(pixel, image.pixels.shape, strict=True)):
            raise InputError("The point lies outside the image.")
        pane = screen.pane_round(tuple(slice(at, at + 1) for at in pixel))
        row, column = pixel - pane.corner + 0.5
        return pane.on_screen(self.outliner.at_point(pane.grey, (row, column), pane.tallness).mask)

    def redrawn(self, screen: Screen, mass: Mass) -> tuple[Mass, float]:
        """The mass as the networks outline it, and their log-odds that it is malignant."""
        pane = screen.pane_round(bounds(mass.mask))
        mask, malignancy = self.outliner.redrawn(pane.grey, Window.of(mass.mask[pane.box]))
        return mass.redrawn(pane.on_screen(mask)) if is_large_enough(mask) else mass, malignancy

    def read_sonogram(self, source: Case | str | Path) -> Image:
        """A file or a row's image. Of a clip for which no frame is given, it is the one that shows a mass best."""
        case = source if isinstance(source, Case) else Case(Path(source))

        def read_frame(index: int) -> Image:
            return read_case_image(replace(case, columns={**case.columns, "frame": str(index + 1)}), "US")

        try:
            return read_case_image(case, "US")
        except NoFrameError as clip:
            image = read_frame(frame := self.best_frame(clip.frames, read_frame))
            return replace(image, flags=(*image.flags, proposed_frame(frame + 1)))

    def best_frame(self, count: int, read_frame: Callable[[int], Image]) -> int:
        """Of a clip's frames, counted from 0, the one in which a mass is largest and plainest."""

        def merit(frame: int) -> float:
            places = self._places(Screen(read_frame(frame)))
            return max((c.strength + math.log(c.box.height * c.box.width) for _, c in places), default=-math.inf)

        return max(np.unique(np.linspace(0, count - 1, _MOST_FRAMES).round().astype(int)).tolist(), key=merit)

    def _places(self, screen: Screen) -> list[tuple[ScanArea, MassCandidate]]:
        places = [(pane, each) for pane in screen.searchable for each in self.outliner.search(pane.grey, pane.tallness)]
        return sorted(places, key=lambda place: -place[1].strength)


@cache
def shipped_finder() -> Finder:
    """For the models that have no networks of their own."""
    card = read_card(SHIPPED_MODEL)
    finder = Finder.saved_in(card, read_arrays(SHIPPED_MODEL, card))
    assert finder
    return finder


def _screen(image: Image) -> Screen:
    if image.pixels.ndim != 2:
        raise InputError("Masses are outlined on one frame at a time.")
    if not np.ptp(image.pixels) > 0:
        raise UnsuitableError(f"{image.source or 'The image'} is blank, or has pixels that are not numbers.")
    return Screen(image)
