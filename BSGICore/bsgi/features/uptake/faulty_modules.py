"""Detector modules that are dead, or count too much or too little: rectangles with sharper sides than any lesion."""

from collections.abc import Iterator

import numpy as np

from bsgi.core.boxes import Box
from bsgi.features.uptake.runs import STEP, run_sums, running_totals

SIDES = (5, 64)  # in pixels
LEAST_SHARPNESS = 0.72  # the share of an edge's step that is not the slope beside it; blurred uptake has under 0.6
LEAST_USABLE = 0.2  # of the sound sensitivity, for a module's own counts to be worth scaling up
_SEED = 3.5  # in square roots of counts, for a short piece of one side
_SIDE, _WHOLE = 3.0, 6.5  # standard deviations, for two sides and for all together
_NOISE = 1.12  # of the sharpness at one pixel
_MOST_LACKING = 0.04  # share of the outline without the step, beyond noise
_MOST_SEEDS = 16
_LENGTHS = np.arange(SIDES[0], SIDES[1] + 1)


def repair_modules(pixels: np.ndarray) -> np.ndarray:
    """Even out, in place, the modules that still count, and return the pixels of those that do not."""
    dead, found = np.zeros(pixels.shape, bool), 0
    seeds = [*_seeds(pixels), *((strength, box[::-1], sign) for strength, box, sign in _seeds(pixels.T))]
    edges, done = None, dead.copy()
    for _, seed, sign in sorted(seeds, key=lambda each: -each[0]):
        if found == _MOST_SEEDS or done[seed].any():
            continue
        edges, found = edges or _Edges(pixels), found + 1
        box = edges.best_box(seed, sign)
        done[seed] = True
        if (gain := edges.gain(box, sign)) is None or dead[box].any():
            continue
        done[tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in box)] = True
        if gain < LEAST_USABLE:
            dead[box] = True
        else:
            pixels[box] /= gain
            edges = None
    return dead


def _seeds(pixels: np.ndarray) -> Iterator[tuple[float, Box, int]]:
    """A thin box on each side of every sharp step between two rows: its strength, and 1 if it is the brighter."""
    sums, stretches = run_sums(pixels, (2 * STEP,))
    roots = np.sqrt(sums + 3 / 8)
    steps = np.diff(roots, axis=0)
    step, beside = steps[1:-1], steps[:-2] + steps[2:]
    size = np.abs(step)
    # Blurred uptake slopes the same way beside a step, and noise the other way.
    is_sharp = (size > _SEED) & (np.abs(beside + 0.1 * step) < 0.35 * size) & (size > 0.07 * roots[2:-1])
    for row, stretch in np.argwhere(is_sharp).tolist():
        for rows, sense in ((slice(row + 2, row + 2 + SIDES[0]), 1), (slice(max(row + 2 - SIDES[0], 0), row + 2), -1)):
            box = slice(rows.start, min(rows.stop, len(pixels))), stretches[stretch]
            yield float(size[row, stretch]), box, sense * int(np.sign(step[row, stretch]))


class _Edges:
    """For each axis, running totals along every line between pixels, of how sharply the counts rise across it."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels, self.steps, self.sharp = pixels.copy(), [], []
        for roots in (each := np.sqrt(pixels + 3 / 8), each.T):
            steps = np.pad(np.diff(roots, axis=0), ((2, 2), (0, 0)))
            self.steps.append(running_totals(steps[1:-1]))
            self.sharp.append(running_totals(steps[1:-1] - (steps[:-2] + steps[2:]) / 2))
            self.sharp[-1][[0, -1]] = 0

    @staticmethod
    def _sides(totals: list[np.ndarray], ends: np.ndarray) -> np.ndarray:
        """(4, ...) rises into a box across its top, bottom, left and right."""
        (down, across), (top, bottom, left, right) = totals, ends
        rises = [down[top, right] - down[top, left], down[bottom, left] - down[bottom, right]]
        return np.array([*rises, across[left, bottom] - across[left, top], across[right, top] - across[right, bottom]])

    def best_box(self, seed: Box, sign: int) -> Box:
        """Move one side after another to where the whole outline stands out most."""
        ends, before = np.array([seed[0].start, seed[0].stop, seed[1].start, seed[1].stop]), None
        for _ in range(3):
            if before == (before := ends.tolist()):
                break
            for side in range(4):
                tried = ends[:, None].repeat(len(_LENGTHS), axis=1)
                tried[side] = ends[side ^ 1] + (_LENGTHS if side % 2 else -_LENGTHS)
                tried[side] = np.minimum(np.maximum(tried[side], 0), self.pixels.shape[side // 2])
                outline = tried[1] - tried[0] + tried[3] - tried[2]
                ends = tried[:, (sign * self._sides(self.sharp, tried).sum(axis=0) / outline**0.35).argmax()]
        # The chest wall's steep slope can pass for a side.
        border = np.repeat(self.pixels.shape, 2) * (0, 1, 0, 1)
        ends = np.where(np.abs(ends - border) <= 2, border, ends)
        return slice(*ends[:2].tolist()), slice(*ends[2:].tolist())

    def gain(self, box: Box, sign: int) -> float | None:
        """The counts just inside the box over those just outside; None unless it is a module."""
        ends = np.array([box[0].start, box[0].stop, box[1].start, box[1].stop])
        lengths = np.repeat([ends[3] - ends[2], ends[1] - ends[0]], 2).clip(min=1)
        sharp, steps = (sign * self._sides(totals, ends) for totals in (self.sharp, self.steps))
        if np.count_nonzero(sharp / (_NOISE * np.sqrt(lengths)) > _SIDE) < 2:
            return None
        if sharp.sum() < _WHOLE * _NOISE * np.sqrt(lengths[sharp > 0].sum()):
            return None
        if not LEAST_SHARPNESS * steps.sum() < sharp.sum() < 1.6 * steps.sum():
            return None
        inside, outside = self._outline(ends)
        gain = inside.sum() / max(outside.sum(), 1e-9)
        if gain < LEAST_USABLE:
            return gain if self.pixels[box].mean() < LEAST_USABLE * outside.mean() else None
        # A module has the same step all round, up to its corners. A round lesion touches a box only in places.
        lit, total = (np.convolve(each, np.ones(3), "same") for each in (inside, inside + outside))
        share = gain / (1 + gain)
        lacking = sign * (share * total - lit)
        is_lacking = lacking > np.maximum(
            0.6 * abs(share - 0.5) * total, 2.5 * np.sqrt(share * (1 - share) * total + 1)
        )
        return gain if abs(gain - 1) > 0.1 and is_lacking.mean() < _MOST_LACKING else None

    def _outline(self, ends: np.ndarray) -> np.ndarray:
        """(2, n): the pixels along the inside of a box's sides, and their neighbours outside it."""
        pairs = []
        for side, at in enumerate(ends.tolist()):
            across, (first, last) = (self.pixels.T, ends[:2]) if side > 1 else (self.pixels, ends[2:])
            if 0 < at < len(across):
                pairs.append(across[at - 1 : at + 1, first:last][:: 1 if side % 2 else -1])
        return np.concatenate(pairs, axis=1)
