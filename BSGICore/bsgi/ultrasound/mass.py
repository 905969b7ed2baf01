"""An outlined mass, ready to be described."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, bounds
from bsgi.core.flags import Flag
from bsgi.errors import BSGIError, InputError, UnsuitableError
from bsgi.reading import Image, Segment, read_case_image, read_segments
from bsgi.reading.limits import shape_text
from bsgi.reading.overlays import Cleaned, clean
from bsgi.tables.cases import Case
from bsgi.ultrasound.echoes import echo_descriptors
from bsgi.ultrasound.patch import Patch, cut_patch
from bsgi.ultrasound.shape import shape_descriptors

DESCRIPTORS_VERSION = 2  # a model states it: a changed definition needs a new number
FEWEST_PIXELS, NARROWEST = 30, 4
MOST_PARTS = 20
_SPECK = 0.02  # of the largest part: painted by mistake
_LARGEST_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Mass:
    """One connected part of a mask, on a 2D image with the skin at the top."""

    image: Image
    mask: np.ndarray
    scan: Box = (slice(None), slice(None))  # beyond it lie margins and banners, which are not measured

    def redrawn(self, mask: np.ndarray) -> "Mass":
        """With another outline in the same place, so that what was painted out stays so."""
        other = replace(self, mask=mask)
        vars(other)["cleaned"] = self.cleaned
        return other

    @cached_property
    def cleaned(self) -> Cleaned:
        return clean(self.image, self.mask)

    @cached_property
    def patch(self) -> Patch:
        height, width = self.image.geometry.spacing_mm or (1, 1)
        hidden = None if self.cleaned.hidden is None else self.cleaned.hidden[self.scan]
        return cut_patch(self.cleaned.grey[self.scan], self.mask[self.scan], height / width, hidden)

    @cached_property
    def descriptors(self) -> dict[str, float]:
        return describe(self.patch)

    @property
    def flags(self) -> tuple[Flag, ...]:
        cut_off = self.mask[self.scan][[0, -1]].any() or self.mask[self.scan][:, [0, -1]].any()
        at_edge = Flag("lesion_at_edge", "the lesion reaches the edge of the image")
        return (*self.cleaned.flags, at_edge) if cut_off else self.cleaned.flags


def describe(patch: Patch) -> dict[str, float]:
    """Each name starts with its heading in the lexicon. What cannot be seen, such as beyond the image, is NaN."""
    return shape_descriptors(patch.outline) | echo_descriptors(patch)


def radiomics(masses: Sequence[Mass], settings: Mapping[str, Any] | None = None) -> list[dict[str, float]]:
    """IBSI features, by default of the `ultrasound` preset. Lengths are in pixels, which every image has."""
    from bsgi.features import FeatureSettings, Lesion, extract_many

    lesions = [Lesion(*_on_square_pixels(mass), None) for mass in masses]
    rows = extract_many(lesions, FeatureSettings.from_record(settings) if settings else "ultrasound")
    if isinstance(rows[0], BSGIError):
        raise rows[0]
    return [row if isinstance(row, dict) else {} for row in rows]


def _on_square_pixels(mass: Mass) -> tuple[np.ndarray, np.ndarray]:
    spacing = np.array(mass.image.geometry.spacing_mm or (1, 1))
    if spacing.min() > 0.99 * spacing.max():
        return mass.cleaned.grey, mass.mask
    zoom = spacing / spacing.max()
    return ndimage.zoom(mass.cleaned.grey, zoom, order=1), ndimage.zoom(mass.mask, zoom, order=0)


def read_masses(case: Case, column: str = "mask") -> list[Mass]:
    """The parts of a row's mask, or of the segment that its `segment` column names."""
    if (path := case.mask if column == "mask" else case.path(column)) is None:
        raise InputError(f"{case.where} names no {column}.")
    image = read_case_image(case, "US")
    segments = read_segments(path, image)
    if len(segments) > 1 and (wanted := case.text("segment")):
        if wanted not in (names := [segment.name for segment in segments]):
            raise InputError(f"{path} has no segment {wanted!r}, only {', '.join(map(repr, names))}.")
        segments = [segments[names.index(wanted)]]
    return masses_of(image, segments, str(path))


def masses_of(image: Image, segments: Sequence[Segment], source: str) -> list[Mass]:
    """Every connected part that is more than a speck, with its holes filled, the largest first."""
    if any(segment.mask.shape != image.pixels.shape for segment in segments):
        ours, theirs = shape_text(segments[0].mask.shape), shape_text(image.pixels.shape)
        raise InputError(f"{source}: the mask is {ours}, and the image {theirs}.")
    image, masks = _one_frame(image, [segment.mask.astype(bool, copy=False) for segment in segments], source)
    if not np.isfinite(image.pixels).all():
        raise InputError(f"{image.source or source} has pixels that are not finite numbers.")
    parts = [part for mask in masks for part in _parts(mask, source)]
    if not parts:
        largest = max(segments, key=lambda segment: np.count_nonzero(segment.mask))
        raise InputError(
            f"{source}: the segment {largest.name!r} has {np.count_nonzero(largest.mask)} pixels. "
            f"A mass needs {FEWEST_PIXELS} in one piece, and {NARROWEST} across."
        )
    parts.sort(key=np.count_nonzero, reverse=True)
    if np.count_nonzero(parts[0]) > _LARGEST_SHARE * parts[0].size:
        raise UnsuitableError(f"{source}: the outline fills the image, and a mass is judged against its surroundings.")
    if np.ptp(image.pixels) == 0:
        raise UnsuitableError(f"{image.source or source} is blank.")
    return [Mass(image, part) for part in parts]


def _one_frame(image: Image, masks: list[np.ndarray], source: str) -> tuple[Image, list[np.ndarray]]:
    if image.pixels.ndim == 2:
        return image, masks
    frames = np.flatnonzero(np.any(masks, axis=(0, 2, 3)))
    if len(frames) > 1:
        raise InputError(f"{source}: the outline spans {len(frames)} frames. Outline the mass on one.")
    frame = int(frames.sum())
    return frame_of(image, frame), [mask[frame] for mask in masks]


def frame_of(image: Image, frame: int) -> Image:
    """One frame of a clip that is held as a volume, counted from 0."""
    spacing = image.geometry.spacing_mm
    return replace(
        image,
        pixels=image.pixels[frame],
        geometry=replace(image.geometry, spacing_mm=spacing and spacing[1:]),
        colour=None if image.colour is None else image.colour[frame],
    )


def is_large_enough(mask: np.ndarray) -> bool:
    return bool(np.count_nonzero(mask) >= FEWEST_PIXELS and min(mask[bounds(mask)].shape) >= NARROWEST)


def _parts(mask: np.ndarray, source: str) -> list[np.ndarray]:
    if not mask.any():
        return []
    marked = bounds(mask)
    labels, _ = ndimage.label(mask[marked], np.ones((3, 3)))
    pieces = [
        (box, ndimage.binary_fill_holes(labels[box] == number))
        for number, box in enumerate(ndimage.find_objects(labels), start=1)
        if min(labels[box].shape) >= NARROWEST
    ]
    least = max([FEWEST_PIXELS, *(_SPECK * piece.sum() for _, piece in pieces)])
    pieces = [(box, piece) for box, piece in pieces if piece.sum() >= least]
    if len(pieces) > MOST_PARTS:
        raise InputError(f"{source}: the mask is in {len(pieces)} parts, and the limit is {MOST_PARTS}.")
    parts = [np.zeros(mask.shape, bool) for _ in pieces]
    for part, (box, piece) in zip(parts, pieces, strict=True):
        part[marked][box] = piece
    return parts
