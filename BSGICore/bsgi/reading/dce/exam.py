"""Describe a DCE exam from its headers: all of its volumes, and those that are its phases."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core.flags import Flag
from bsgi.reading.calibration import given_geometry, is_placeholder
from bsgi.reading.dce.grids import centre_mm, plane, point_mm, steps_mm, width_mm
from bsgi.reading.dce.phases import ROLE_NAMES, ROLES, Choice, later_phases, why_not_a_phase
from bsgi.reading.dce.volumes import Volume
from bsgi.reading.limits import listed

BOTH_BREASTS_MM = 240  # no wider field of view is used for one breast
BY_USER = "the user"
_OFF_CENTRE_MM = 40
_THIN_SLAB_MM = 40


@dataclass(frozen=True, eq=False)
class Exam:
    source: str
    volumes: tuple[Volume, ...]
    choice: Choice
    files: tuple[Path, ...] = ()
    patient: str = ""
    study: str = ""
    date: str = ""  # YYYYMMDD
    given_side: str = ""  # the user's word; it counts only if one breast was imaged
    is_size_given: bool = False

    @property
    def problem(self) -> str:
        """Why the exam cannot be read, or blank."""
        if self.choice.problem:
            options = [volume.label for volume in self.volumes if not why_not_a_phase(volume)]
            remedy = f" To choose, give --phases PRE,POST1,POST2 or a `phases` column, from: {listed(options, 20)}."
            return f"{self.source}: {self.choice.problem}." + (remedy if len(options) >= len(ROLES) else "")
        longest = max(self.choice.found, key=lambda volume: volume.shape)
        for name, volume in zip(ROLE_NAMES, self.choice.found, strict=True):
            if problem := volume.problem or self._unknown_geometry(volume) or _lost_end(volume, longest):
                return f"{self.source}: in the {name} phase, {volume.label}, {problem}."
        return ""

    @property
    def reference(self) -> Volume:
        """The first post-contrast phase, on whose grid all results lie."""
        return self.choice.found[1]

    @property
    def later(self) -> list[Volume]:
        """The phases after the second post-contrast one. The user's own choice is of three phases, and has none."""
        if self.choice.problem or self.choice.basis == BY_USER:
            return []
        return later_phases(self.volumes, self.choice.found[-1])

    @property
    def seconds(self) -> tuple[float, ...]:
        """Of each post-contrast phase after the pre-contrast one. Empty unless the headers give each its own time."""
        times = [
            volume.acquired_s or 0 for volume in (*self.choice.found, *self.later) if volume.acquired_s is not None
        ]
        is_timed = len(times) == len(ROLES) + len(self.later) and min(np.diff(times)) > 0
        return tuple(time - times[0] for time in times[1:]) if is_timed else ()

    @property
    def side(self) -> str:
        """L or R if the field of view holds one breast and something tells which."""
        return "" if self.problem or self._is_wide else self.given_side or self._stated_side or self._side_by_position

    @property
    def flags(self) -> tuple[Flag, ...]:
        if self.problem:
            return ()
        volume, position = self.reference, self._side_by_position
        depth = volume.shape[0] * (volume.geometry.spacing_mm or (0,))[0]
        flags = []
        if depth < _THIN_SLAB_MM:
            flags.append(Flag("thin_slab", f"the slices cover only {depth:.0f} mm"))
        if None in volume.slices:
            flags.append(Flag("gap_between_slabs", "the gap between two slabs is filled with zeros"))
        if volume.name.unsuppressed:
            flags.append(Flag("not_fat_suppressed", "the series is not fat-suppressed"))
        if self.side and not (self.given_side or self._stated_side):
            flags.append(Flag("side_from_position", "the side is from the position in the scanner"))
        if self.side and position and position != self.side:
            doubt = f"the side is given as {self.side}, but the position in the scanner suggests {position}"
            flags.append(Flag("side_in_doubt", doubt))
        return tuple(flags)

    def with_phases(self, text: str) -> "Exam":
        """The exam with the user's choice, such as `2,4,7` or `5:1,5:2,5:3`. Blank keeps the automatic one."""
        if not text.strip():
            return self
        by_key = {volume.key.casefold(): volume for volume in self.volumes}
        keys = [key.strip() for key in re.split("[,;]", text.casefold())]
        if len(keys) != len(ROLES) or len(set(keys)) != len(ROLES):
            return replace(self, choice=Choice(doubt=f"the phases {text!r} are not three different volumes"))
        if unknown := [key for key in keys if key not in by_key]:
            return replace(self, choice=Choice(doubt=f"the exam has no volume {unknown[0]!r}"))
        return replace(self, choice=Choice(tuple(by_key[key] for key in keys), BY_USER))

    def with_voxel_size(self, pixel_mm: float | None, slice_mm: float | None) -> "Exam":
        """The exam with the user's voxel size in place of its files'."""
        if pixel_mm is None and slice_mm is None:
            return self
        sized = {
            volume: replace(volume, geometry=given_geometry(self.source, volume.geometry, 3, pixel_mm, slice_mm))
            for volume in self.volumes
            if volume.shape and not volume.problem
        }
        phases = tuple(volume and sized.get(volume, volume) for volume in self.choice.phases)
        volumes = tuple(sized.get(volume, volume) for volume in self.volumes)
        return replace(self, volumes=volumes, choice=replace(self.choice, phases=phases), is_size_given=True)

    def _unknown_geometry(self, volume: Volume) -> str:
        if not volume.path or self.is_size_given:
            return ""
        remedy = "Convert it again from DICOM, or give pixel_mm and slice_mm in a cases table"
        if not volume.geometry.spacing_mm or is_placeholder(volume.geometry):
            return f"the voxel size is missing or is a placeholder of exactly 1 mm. {remedy}"
        if not volume.has_orientation:
            return f"the file gives no orientation, so left and right are not known. {remedy} to take it as LPS"
        return ""

    def phase_rows(self) -> list[dict[str, Any]]:
        """One row for each phase that was found, in order. Seconds count from the first of them."""
        times = (0, *self.seconds) if self.seconds else ()
        return [
            {"role": role, **_row(volume), "seconds": round(times[index]) if times else None}
            for index, (volume, role) in enumerate(self._roles.items())
        ]

    def summary(self) -> dict[str, Any]:
        """The exam's entry in `bsgi inspect --json`."""
        geometry = None if self.problem else self.reference.geometry
        spacing = list(geometry.spacing_mm or ()) if geometry else []
        rows, later = self.phase_rows(), dict.fromkeys(self.later, "a later phase")
        roles = {volume: role for volume, role in self._roles.items() if volume not in later}
        return {
            "source": self.source,
            "status": "refused" if self.problem else "ok",
            "reason": self.problem,
            "modality": "MR",
            "patient": self.patient,
            "side": self.side,
            "view": plane(geometry) if geometry else "",
            "pixel_spacing_mm": spacing[1:] or None,
            "slice_spacing_mm": spacing[0] if spacing else None,
            "counts_per_detector": None,
            "flags": list(self.flags),
            "chosen_by": self.choice.basis,
            "phases": rows[: len(ROLES)],
            "later_phases": rows[len(ROLES) :],
            "series": [
                {
                    "role": roles.get(volume, ""),
                    **_row(volume),
                    "note": why_not_a_phase(volume) or volume.problem or later.get(volume, ""),
                }
                for volume in self.volumes
            ],
        }

    def summary_lines(self) -> list[str]:
        """Every volume with its role, for `bsgi inspect`."""
        rows = self.summary()["series"]
        width = max((len(row["series"]) for row in rows), default=0)
        lines = [
            f"{row['role']:5}  {row['series']:{width}}  {row['description']}, {' x '.join(map(str, row['shape']))}"
            + (f" ({row['note']})" if row["note"] else "")
            for row in rows
        ]
        return lines if self.choice.problem else [*lines, f"Chosen by {self.choice.basis}."]

    @property
    def _roles(self) -> dict[Volume, str]:
        roles = {volume: role for role, volume in zip(ROLES, self.choice.phases, strict=True) if volume}
        return roles | {volume: f"post{number}" for number, volume in enumerate(self.later, len(ROLES))}

    @property
    def _is_wide(self) -> bool:
        return width_mm(self.reference.shape, self.reference.geometry) >= BOTH_BREASTS_MM

    @property
    def _stated_side(self) -> str:
        header, words = self.reference.header, set(self.reference.name.stem)
        named = [side for side, names in (("L", {"left", "lt"}), ("R", {"right", "rt"})) if words & names]
        return header.laterality if header.laterality in ("L", "R") else named[0] if len(named) == 1 else ""

    @property
    def _side_by_position(self) -> str:
        volume = self.reference
        offset = centre_mm(volume.shape, volume.geometry)[0]
        # A converter that loses the position writes an origin of zero.
        if abs(offset) < _OFF_CENTRE_MM or not any(volume.geometry.origin_mm):
            return ""
        return "L" if offset > 0 else "R"


def _row(volume: Volume) -> dict[str, Any]:
    return {
        "series": volume.key,
        "series_number": volume.header.number,
        "description": volume.header.description,
        "shape": list(volume.shape),
    }


def _lost_end(volume: Volume, longest: Volume) -> str:
    """A slice that is lost from the end of a phase leaves no gap; only the other phases show it."""
    lost = longest.shape[0] - volume.shape[0]
    if lost <= 0 or volume.shape[1:] != longest.shape[1:]:
        return ""
    if not np.allclose(steps_mm(volume.geometry), steps_mm(longest.geometry), atol=0.01):
        return ""
    starts = point_mm(np.outer(range(lost + 1), (1, 0, 0)), longest.geometry)
    if np.linalg.norm(starts - volume.geometry.origin_mm, axis=1).min() > 0.1:
        return ""
    return f"{lost} of the {longest.shape[0]} slices {'is' if lost == 1 else 'are'} missing at the end of the stack"
