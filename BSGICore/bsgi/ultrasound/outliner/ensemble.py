"""Find and outline masses with the networks of a model. Points and boxes are in the pixels of the picture given."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from scipy.special import expit

from bsgi.models.model import Arrays
from bsgi.models.runtime import Runner, graph_runner
from bsgi.ultrasound.outliner.windows import SIDE, Point, Window, cut, pasted, prompts

GRAPH = "outliner"
_SEARCH_SIDES = (128, 192)  # of a square picture; a large mass is seen best in the first, and a small one in the second
_MOST_CANDIDATES, _FAINTEST = 4, -3.0  # log-odds
_ROOM = 1.4  # times a close-up, so that an outline that is too small can grow
_USUAL_SLACK = 0.06  # of a box's side, beyond the mass
_USUAL_SIZE, _NEAR_MISS = 0.15, 1.3  # of the picture's side; and times an outline's box, within which a click is on it
_LEAST_FILL, _USUAL_FILL = 0.2, 0.4  # of a loose box; 95% of BrEaST's masses fill about the second, or more


class MassCandidate(NamedTuple):
    """A place that may be a mass, with the log-odds of its surest part."""

    strength: float
    centre: Point
    box: Window


class Proposal(NamedTuple):
    """An outline, and the networks' log-odds that what it holds is malignant."""

    mask: np.ndarray
    malignancy: float


class Outliner:
    """Several networks, each trained without some of the patients. Every second one sees the mirror image."""

    def __init__(self, members: Sequence[Arrays]) -> None:
        self.members = members

    @classmethod
    def saved_in(cls, arrays: Arrays) -> Self | None:
        members: dict[str, dict[str, np.ndarray]] = {}
        for key in sorted(key for key in arrays if key.startswith(f"{GRAPH}/")):
            _, member, name = key.split("/")
            members.setdefault(member, {})[name] = arrays[key]
        return cls(list(members.values())) if members else None

    def arrays(self) -> Arrays:
        return {f"{GRAPH}/{n}/{name}": each for n, member in enumerate(self.members) for name, each in member.items()}

    def search(self, grey: np.ndarray, tallness: float = 1.0) -> list[MassCandidate]:
        """The strongest first. `tallness` is a pixel's height over its width."""
        whole, shapes = Window(0, 0, *grey.shape), [_shape(grey, side, tallness) for side in _SEARCH_SIDES]
        maps = [self._look(grey, whole, shape, turn=(n, len(shapes)))[0] for n, shape in enumerate(shapes)]
        cells = Window(0, 0, *maps[-1].shape)
        logits = np.mean([cut(each, Window(0, 0, *each.shape), maps[-1].shape) for each in maps], axis=0)
        candidates: list[MassCandidate] = []
        while len(candidates) < _MOST_CANDIDATES and logits.max() > _FAINTEST:
            part = _part_at(logits, divmod(int(logits.argmax()), logits.shape[1]))
            depth = ndimage.distance_transform_edt(np.pad(part, 1))[1:-1, 1:-1] * expit(logits)
            row, column = np.add(np.unravel_index(depth.argmax(), part.shape), 0.5)
            centre, box = cells.place((row, column), grey.shape), cells.placed(Window.of(part), grey.shape)
            candidates.append(MassCandidate(float(logits.max()), centre, box))
            logits[ndimage.maximum_filter(part, 5)] = -np.inf
        return candidates

    def around(self, grey: np.ndarray, point: Point, guess: Window) -> Proposal:
        """The mass at a point, which is thought to fill the box `guess`."""
        window = guess.close_up().scaled(_ROOM)
        return self.redrawn(grey, _box_at(self._look(grey, window, click=point)[0], window, point, grey))

    def at_point(self, grey: np.ndarray, point: Point, tallness: float = 1.0) -> Proposal:
        """A plainer mass elsewhere can draw the networks away from the point. Then they are shown only what is near."""
        whole, side = Window(0, 0, *grey.shape), _USUAL_SIZE * math.sqrt(grey.size)
        logits, _ = self._look(grey, whole, _shape(grey, SIDE, tallness), click=point, turn=(0, 2))
        near = Window.around(point, side, side)
        for guess in (_box_at(logits, whole, point, grey), near):
            proposal = self.around(grey, point, guess)
            if Window.of(proposal.mask).scaled(_NEAR_MISS).holds(point):
                return proposal
        return self.redrawn(grey, near)

    def strength_in(self, grey: np.ndarray, mask: np.ndarray) -> float:
        """The log-odds of the surest part of an outline, when the networks look closely and are not told of it."""
        box = Window.of(mask)
        window, part = box.close_up().scaled(_ROOM), box.slices(grey.shape)
        return float(pasted(self._look(grey, window, turn=(0, 2))[0], window, part)[mask[part]].max())

    def in_box(self, grey: np.ndarray, box: Window) -> Proposal:
        """The outline never leaves the box."""
        window = box.close_up()
        logits, malignancy = self._look(grey, window, box=box)
        part = box.slices(grey.shape)
        inside, mask = pasted(logits, window, part), np.zeros(grey.shape, bool)
        if (inside > 0).mean() < _LEAST_FILL:  # the networks see little, but whoever drew the box saw a mass
            inside -= np.quantile(inside, 1 - _USUAL_FILL)
        mask[part] = ndimage.binary_fill_holes(_part_at(inside))
        return Proposal(mask, float(np.average(malignancy, weights=expit(logits) + 1e-6)))

    def redrawn(self, grey: np.ndarray, tight: Window) -> Proposal:
        """The networks' own outline of a mass that just fills a box."""
        return self.in_box(grey, tight.loosened(np.full(4, _USUAL_SLACK)))

    @cached_property
    def _runners(self) -> list[Runner]:
        return [graph_runner(GRAPH, member) for member in self.members]

    def _look(
        self,
        grey: np.ndarray,
        window: Window,
        shape: tuple[int, int] = (SIDE, SIDE),
        box: Window | None = None,
        click: Point | None = None,
        turn: tuple[int, int] = (0, 1),
    ) -> np.ndarray:
        """The mean of the networks' two maps. With the `turn` (k, n), only share k of n of the networks looks."""
        picture = cut(grey, window, shape)
        hints = prompts(shape, box and window.placed(box, shape), click and window.place(click, shape))
        inputs = picture[None, None] / max(picture.max(), 1e-6), hints[None]
        count, answers = max(len(self.members) // turn[1], 2), []
        for number in range(turn[0] * count, (turn[0] + 1) * count):
            way = -1 if number % 2 else 1
            given = (np.ascontiguousarray(each[..., ::way], np.float32) for each in inputs)
            answers.append(self._runners[number % len(self.members)](*given)[0, ..., ::way])
        return np.mean(answers, axis=0)


def _shape(grey: np.ndarray, side: int, tallness: float) -> tuple[int, int]:
    """With about the area of a square of this side, and the picture's proportions."""
    ratio = math.sqrt(tallness * grey.shape[0] / grey.shape[1])
    rows, columns = (32 * int(np.clip(round(side * each / 32), 2, 12)) for each in (ratio, 1 / ratio))
    return rows, columns


def _part_at(logits: np.ndarray, point: Sequence[float] = ()) -> np.ndarray:
    """The connected part nearest to a point, or else the largest. Unsure networks give what they like best."""
    mask = logits >= min(0, logits.max() - 1)
    labels, _ = ndimage.label(mask)
    if not point:
        return labels == np.bincount(labels[mask]).argmax()
    rows, columns = np.nonzero(mask)
    nearest = np.hypot(rows - point[0], columns - point[1]).argmin()
    return labels == labels[rows[nearest], columns[nearest]]


def _box_at(logits: np.ndarray, window: Window, point: Point, grey: np.ndarray) -> Window:
    """The box round the part of a window's map that is at a point of the picture."""
    fine = cut(logits, Window(0, 0, *logits.shape), (3 * len(logits), 3 * logits.shape[1]))
    part = Window.of(_part_at(fine, window.place(point, fine.shape)))
    return window.placed(Window(0, 0, *grey.shape), fine.shape).placed(part, grey.shape)
