"""Which volumes could be phases of a dynamic run, and which of them were acquired alike."""

import math
from collections.abc import Sequence

import numpy as np

from bsgi.reading.dce.grids import centre_mm
from bsgi.reading.dce.volumes import Volume

_IMAGE_TYPES = {
    "localiser": {"LOCALIZER"},
    "subtraction": {"SUB", "SUBTRACTION", "SUBTRACTED"},
    "projection or reformat": {"MIP", "MPR", "PROJECTION", "PROJECTION IMAGE", "REFORMATTED", "SCREEN SAVE"},
    "not T1-weighted": {"DIFFUSION", "ADC"},
    "fat or opposed-phase image": {"F", "FAT", "OP", "OPP_PHASE", "OUT_PHASE"},
    "not a magnitude image": {"P", "PHASE", "PHASE MAP", "IMAGINARY"},
}
_THICKEST_MM = 6.5
_LONGEST_T1_ECHO_MS = 30
_LONGEST_T1_REPETITION_MS = 1500
_SHORTEST_SPIN_ECHO_REPETITION_MS = 250
_FARTHEST_SHIFT_MM = 40


def why_not_a_phase(volume: Volume) -> str:
    """Blank for a volume that might be one."""
    header = volume.header
    if volume.name.excluded:
        return volume.name.excluded
    for reason, codes in _IMAGE_TYPES.items():
        if codes.intersection(header.image_type):
            return reason
    too_long = (header.echo_ms or 0) > _LONGEST_T1_ECHO_MS or (header.repetition_ms or 0) > _LONGEST_T1_REPETITION_MS
    if too_long or "EP" in header.sequence:
        return "not T1-weighted"
    if (header.thickness_mm or 0) > _THICKEST_MM:
        return "localiser"
    if not volume.shape:
        return volume.problem
    return "a single slice" if volume.shape[0] == 1 else ""


def quality(volume: Volume) -> tuple[bool, ...]:
    """Higher is more like the input that the method asks for: the scanner's own fat-suppressed gradient echo."""
    header, name = volume.header, volume.name
    slow = (header.repetition_ms or 0) > _SHORTEST_SPIN_ECHO_REPETITION_MS
    spin_echo = name.spin_echo or "SE" in header.sequence or slow
    # Dixon water images are marked as derived, though nothing is more original.
    derived = "DERIVED" in header.image_type and not {"W", "WATER"}.intersection(header.image_type)
    copy = "moco" in name.stem or "MOCO" in header.image_type
    suppressed = header.fat_suppressed or "water" in name.stem or name.stem[-1:] == ("w",)
    return not spin_echo, not name.unsuppressed, not (derived or copy), suppressed


def group_runs(volumes: Sequence[Volume]) -> list[list[Volume]]:
    """Volumes with one sequence on one grid, each group in the order of acquisition."""
    runs: list[list[Volume]] = []
    for volume in volumes:
        if why_not_a_phase(volume):
            continue
        if run := next((run for run in runs if run[0].series == volume.series or _alike(run[0], volume)), None):
            run.append(volume)
        else:
            runs.append([volume])
    return [_in_time_order(run) for run in runs]


def _alike(a: Volume, b: Volume) -> bool:
    if quality(a) != quality(b):
        return False
    if a.path:  # files that were named as one exam
        return True
    first, second = a.header, b.header
    settings = ((first.repetition_ms, second.repetition_ms), (first.flip_degrees, second.flip_degrees))
    return (
        all(not (x and y) or math.isclose(x, y, rel_tol=0.15) for x, y in settings)
        and np.allclose(first.orientation, second.orientation, atol=0.05)
        and np.allclose(a.geometry.spacing_mm or 0, b.geometry.spacing_mm or 0, rtol=0.15)
        and math.dist(centre_mm(a.shape, a.geometry), centre_mm(b.shape, b.geometry)) < _FARTHEST_SHIFT_MM
    )


def _in_time_order(run: list[Volume]) -> list[Volume]:
    """By the clock if every series has it, then by a count in the name, then by series number."""
    starts = {volume.series: volume.acquired_s for volume in reversed(run)}
    timed = None not in starts.values()
    return sorted(
        run,
        key=lambda volume: (
            starts[volume.series] if timed else 0,
            volume.name.position if all(other.name.position is not None for other in run) else 0,
        ),
    )
