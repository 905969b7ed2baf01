"""Faults of an acquisition that make its score less sure: few counts, motion, and a breast that leaves the field."""

import numpy as np

from bsgi.core.flags import Flag
from bsgi.core.image import View
from bsgi.detection.preparation import field_tissue

LOW_COUNTS_PER_CM2 = 150  # in tissue, for one head: about a third of the thesis's dual-head images
MOTION_MM = 2.0
_NOISE_MULTIPLE = 4.5  # a shift must also exceed this many of its standard errors


def quality_flags(view: View) -> tuple[Flag, ...]:
    tissue = field_tissue(view)
    flags = []
    if (spacing := view.geometry.spacing_mm) and view.are_counts:
        density = 100 * tissue.level / np.prod(spacing)
        if density < LOW_COUNTS_PER_CM2:
            flags.append(Flag("low_counts", f"low counts ({density:.0f} per cm²)"))
        if view.time_frames is not None and (shift := motion_mm(view.time_frames, spacing)) > MOTION_MM:
            flags.append(Flag("motion", f"motion between time frames ({shift:.0f} mm)"))
    if spacing and is_cut_off(tissue.mask):
        flags.append(Flag("breast_cut_off", "breast cut off by the field of view"))
    return tuple(flags)


def motion_mm(frames: np.ndarray, spacing: tuple[float, ...]) -> float:
    """The largest move of the counts' centre from an earlier to a later part of the scan, beyond noise."""
    counts = frames.sum(axis=(1, 2), dtype=float).cumsum()
    splits = np.flatnonzero((counts > 0) & (counts < counts[-1]))
    early, late = counts[splits], counts[-1] - counts[splits]
    shifts, variances = [], []
    for profiles, step in zip((frames.sum(axis=2), frames.sum(axis=1)), spacing, strict=True):
        position = np.arange(profiles.shape[1]) * step
        moments = (profiles @ position).cumsum()
        shifts.append((moments[-1] - moments[splits]) / late - moments[splits] / early)
        variances.append(
            np.cov(position, aweights=profiles.sum(axis=0).clip(min=1e-9), bias=True) * (1 / early + 1 / late)
        )
    significant = (np.square(shifts) / variances).sum(axis=0) > _NOISE_MULTIPLE**2
    return float(np.hypot(*shifts)[significant].max(initial=0))


def is_cut_off(tissue: np.ndarray) -> bool:
    """Tissue should reach the field's edge at the chest wall only, and beside it for a short way."""
    turns = [np.rot90(tissue, turn) for turn in range(4)]
    wall_first = max(turns, key=lambda turned: turned[: max(len(turned) // 10, 1)].mean())
    beside = wall_first[:, [0, -1]].sum(axis=0).max()
    return bool(wall_first[-1].mean() > 0.3 or beside > 0.65 * wall_first.any(axis=1).sum())
