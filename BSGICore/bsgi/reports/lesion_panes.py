"""One lesion through its visits, as a viewer: a column for each visit, and the same square of tissue in each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from markupsafe import Markup

from bsgi.core.image import Image
from bsgi.errors import InputError
from bsgi.reading.dce.grids import Upright
from bsgi.reports.viewer import Outline, Pane, viewer
from bsgi.tables import Row

Reader = Callable[[str], Image]  # of a file in the results folder

_FIELD_IN_DIAMETERS, _LEAST_FIELD_MM, _LEAST_FIELD_PIXELS = 2.5, 40.0, 40
_MOST_COLUMNS, _TALLEST = 6, 260
_FILE_MISSING = Markup('<p class="warning">An image or outline has gone from the results. Run the analysis again.</p>')
_PLANES = {"axial": (0, ("R", "L")), "sagittal": (2, ("A", "P"))}  # the upright axis that is cut, and the edges


def lesion_viewers(lesions: Sequence[Sequence[Row]], title: Callable[[Row], str], read: Reader) -> list[Markup]:
    """Of each lesion's response rows, which have a sighting for each image that shows its place."""
    by_image = defaultdict(list)
    columns: list[list[dict[str, Pane]]] = [[{} for _ in visits] for visits in lesions]
    for visits, own in zip(lesions, columns, strict=True):
        for row, column in zip(visits, own, strict=True):
            for sighting in row.get("sightings", ()):
                by_image[sighting["pixels"]].append((sighting, visits, column))
    try:
        for name, sightings in by_image.items():  # a volume is slow to read, and too large to keep
            image = read(name)
            for sighting, visits, column in sightings:
                mask = read(sighting["mask"]).pixels > 0 if sighting["mask"] else None
                column |= _panes(image, mask, sighting, visits)
    except InputError:
        return [_FILE_MISSING] * len(lesions)
    return [_viewer(visits, own, list(map(title, visits))) for visits, own in zip(lesions, columns, strict=True)]


def _viewer(visits: Sequence[Row], columns: Sequence[dict[str, Pane]], titles: Sequence[str]) -> Markup:
    views = sorted({view for column in columns for view in column})
    if not views:
        return Markup()
    across = min(len(visits), _MOST_COLUMNS)
    panes = []
    for view in views:
        for column, title in zip(columns, titles, strict=True):
            pane = column.get(view) or Pane("", caption="no image")
            is_titled = view == views[0] or len(visits) > across
            caption = " · ".join(filter(None, (view, pane.caption)))
            panes.append(replace(pane, title=title if is_titled else "", caption=caption))
        panes += [Pane("")] * (-len(visits) % across)
    unit = "· " + next(each["meaning"] for row in visits for each in row.get("sightings", ()))
    return viewer(panes, (0, _white(panes)), unit=unit, columns=across, tallest=_TALLEST, name=visits[0]["lesion_id"])


def _panes(image: Image, mask: np.ndarray | None, sighting: Row, visits: Sequence[Row]) -> Iterator[tuple[str, Pane]]:
    """By view: the image itself, or two cuts through a volume."""
    first, largest_mm = visits[0], max(row.get("size_mm") or 0 for row in visits)
    if image.pixels.ndim == 2:
        cuts = {sighting["view"] or "": (image.pixels, mask, image.geometry.spacing_mm, sighting["centre"], ("", ""))}
    else:
        cuts = dict(_cuts(image, mask, sighting["centre"]))
    for view, (pixels, outline, spacing, centre, corners) in cuts.items():
        if outline is None:
            outlines = [Outline(_disc(pixels.shape, spacing, centre, first.get("size_mm")), dashed=True)]
        else:
            outlines = [Outline(outline.copy())]
        pane = Pane("", pixels / np.float32(sighting["tissue"]), spacing, outlines, corners=corners)
        pane = _square(pane, centre, largest_mm) if spacing else replace(pane, caption="not to scale")
        yield view, replace(pane.hung(first["side"], sighting["chest_wall"] or ""), align=0.5)


def _cuts(image: Image, mask: np.ndarray | None, centre: Sequence[float]) -> Iterator[tuple[str, tuple]]:
    """However the volume was acquired: through the widest part of the outline or, with none, through its place."""
    upright = Upright.of(image.geometry)
    voxels, spacing = upright.turn(image.pixels), np.take(image.geometry.spacing_mm or (1, 1, 1), upright.order)
    place = np.take(centre, upright.order).astype(float)
    for axis in upright.reversed_axes:
        place[axis] = voxels.shape[axis] - 1 - place[axis]
    # From here the head comes first, as it is on top of a picture.
    voxels, place[0] = voxels[::-1], len(voxels) - 1 - place[0]
    outline = None if mask is None else upright.turn(mask)[::-1]
    for name, (axis, corners) in _PLANES.items():
        others = tuple(other for other in range(3) if other != axis)
        at = round(place[axis]) if outline is None else int(np.count_nonzero(outline, others).argmax())
        cut = (slice(None),) * axis + (min(max(at, 0), voxels.shape[axis] - 1),)
        sizes = tuple(np.take(spacing, others).tolist())
        yield name, (voxels[cut], None if outline is None else outline[cut], sizes, np.take(place, others), corners)


def _disc(
    shape: Sequence[int], spacing: Sequence[float] | None, centre: Sequence[float], mm: float | None
) -> np.ndarray:
    """The size that a lesion had, at its place."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    down, across = spacing or (1, 1)
    return np.hypot((rows - centre[0]) * down, (columns - centre[1]) * across) <= (mm or 0) / 2


def _square(pane: Pane, centre: Sequence[float], largest_mm: float) -> Pane:
    """The part round `centre`. Near the image's edge the square moves inward, so that it is still full."""
    assert isinstance(pane.pixels, np.ndarray) and pane.spacing_mm
    side_mm = max(_FIELD_IN_DIAMETERS * largest_mm, _LEAST_FIELD_MM, _LEAST_FIELD_PIXELS * min(pane.spacing_mm))
    box = []
    for at, mm, length in zip(centre, pane.spacing_mm, pane.pixels.shape, strict=True):
        size = min(max(round(side_mm / mm), 1), length)
        start = min(max(round(at + 0.5 - size / 2), 0), length - size)
        box.append(slice(start, start + size))
    return pane.cropped(tuple(box))


def _white(panes: Sequence[Pane]) -> float:
    """Above the lesion at its brightest visit, and well above the tissue round it. The chest wall is ignored."""
    shown = [(pane.pixels, pane.outlines[0].mask) for pane in panes if isinstance(pane.pixels, np.ndarray)]
    tops = [1.1 * np.nanquantile(pixels[mask], 0.95) for pixels, mask in shown if mask.any()]
    tops += [2.5 * np.median(pixels[pixels > 0]) for pixels, _ in shown if (pixels > 0).any()]
    return float(min(max(tops, default=1), max(np.nanmax(pixels) for pixels, _ in shown)))
