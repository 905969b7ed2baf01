"""2D images side by side, on one grey scale and one scale of millimetres, with overlays that switch off.

A viewer is one SVG, so it shows and prints without a script, and saves as a figure. Its pictures hold the values, and
a filter in the browser turns them into greys: moving the window changes only that filter.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from markupsafe import Markup

from bsgi.core.boxes import WALL_EDGES, Box, bounds
from bsgi.reports.layers import HEAT_GRADIENT, Colour, GreyCoding, class_layer, heat_layer, outline_path
from bsgi.reports.page import render

Pixels = np.ndarray | Mapping[str, np.ndarray]  # several by name, where the reader can choose

WIDTH = 1000  # of the drawing, in units of about one pixel of the screen
_TITLE, _CAPTION, _GAP = 24, 20, 4
_OVERLAYS = ("labels", "outlines", "heat", "classes", "background")
_OVERLAY = Markup('data-overlay="{}" display="{}"')
_SCALE_BARS_MM = (100, 50, 20, 10, 5, 2, 1)


class Outline(NamedTuple):
    mask: np.ndarray
    label: str = ""
    dashed: bool = False  # for what is not this image's own finding, such as the place of a lesion that has gone


@dataclass(frozen=True, eq=False)
class Pane:
    """One image. Its arrays are all (rows, columns), and are shown with row 0 on top."""

    title: str
    pixels: Pixels | None = None  # without any, the pane holds only its title and caption
    spacing_mm: Sequence[float] | None = None
    outlines: Sequence[Outline] = ()
    heat: Pixels | None = None
    classes: np.ndarray | None = None  # 0 is clear, and 1 the first of the viewer's `class_colours`
    background: np.ndarray | None = None  # the mask of normal tissue
    corners: tuple[str, str] = ("", "")  # letters at the top left and right, such as R and L
    caption: str = ""
    align: float = 0.5  # 0 puts the image at the left of its space, and 1 at the right

    def cropped(self, box: Box) -> Self:
        return self._with_arrays(lambda array: array[box])

    def hung(self, side: str, wall: str) -> Self:
        """As a mammogram is hung: a right breast with its chest wall on the right, and a left one on the left.

        `wall` is the edge at which that lies now. The image is turned, which its caption then says, and never mirrored.
        """
        if not (side and wall):
            return self
        quarters = (WALL_EDGES.index(wall) - WALL_EDGES.index("right" if side == "R" else "left")) % 4
        pane = replace(self, align=float(side == "R"))
        if not quarters:
            return pane
        return replace(
            pane._with_arrays(lambda array: np.rot90(array, quarters)),
            spacing_mm=self.spacing_mm[::-1] if self.spacing_mm and quarters % 2 else self.spacing_mm,
            caption=" · ".join(filter(None, (self.caption, f"turned {180 if quarters == 2 else 90}°"))),
        )

    def _with_arrays(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        def changed(layer: Pixels | None) -> Any:
            if isinstance(layer, Mapping):
                return {name: change(array) for name, array in layer.items()}
            return None if layer is None else change(layer)

        layers = {name: changed(getattr(self, name)) for name in ("pixels", "heat", "classes", "background")}
        return replace(self, outlines=[each._replace(mask=change(each.mask)) for each in self.outlines], **layers)


@dataclass
class _Place:
    """Where a pane lies in the drawing. `across` and `down` are the size of one of its pixels there."""

    pane: Pane
    rows: int = 0
    columns: int = 0
    across: float = 0
    down: float = 0
    left: float = 0
    top: float = 0
    layers: dict[str, Any] = field(default_factory=dict)


def viewer(
    panes: Sequence[Pane],
    window: tuple[float, float],
    *,
    unit: str = "",
    columns: int = 0,
    tallest: float = 460,
    heat_meaning: str = "",
    heat_top: float = 1.0,
    class_colours: Mapping[str, Colour] | None = None,
    classes_name: str = "Kinetics",
    shown: Collection[str] = ("labels", "outlines"),
    name: str = "",
) -> Markup:
    """The panes with their controls, as a part of a page.

    Args:
        panes: Row by row. Those with a pixel size share one scale; any other fills its space.
        window: The values that are black and white at first.
        unit: Of the pixels' values.
        columns: Panes in a row; by default all.
        tallest: The greatest height of an image, where the drawing is `WIDTH` wide.
        heat_meaning: What the panes' `heat` shows, from 0 to `heat_top`.
        class_colours: The red, green and blue of each of the panes' `classes`, which `classes_name` switches.
        shown: The overlays that are on at first, of labels, outlines, heat, classes and background.
        name: Added to the page's title to name a saved figure.
    """
    images = [array for pane in panes for array in _named(pane.pixels).values()]
    if not images:
        return Markup()
    coding, columns = GreyCoding.of(images, window), columns or len(panes)
    cell = WIDTH / columns
    places = [_Place(pane, *next(iter(_named(pane.pixels).values()), np.empty((0, 0))).shape) for pane in panes]
    units_per_mm = _scale(places, cell - _GAP, tallest)
    rows = _arrange(places, columns, cell)
    colours = class_colours or {}
    for place in (place for place in places if place.rows):
        place.layers = _layers(place, coding, heat_top, list(colours.values()))
    return render(
        "viewer.html",
        rows=rows,
        cell=cell,
        width=WIDTH,
        bottom=rows[-1]["bottom"],
        coding=coding,
        filter=f"window-{crc32(repr(coding).encode()):x}",
        unit=unit,
        choices=[choice for choice in dict.fromkeys(key for pane in panes for key in _named(pane.pixels)) if choice],
        has={
            "labels": any(outline.label for pane in panes for outline in pane.outlines),
            "outlines": any(pane.outlines for pane in panes),
            **{kind: any(getattr(pane, kind) is not None for pane in panes) for kind in ("classes", "background")},
            "heat": any(_named(pane.heat) for pane in panes),
        },
        shown=shown,
        overlay={kind: _OVERLAY.format(kind, "inline" if kind in shown else "none") for kind in _OVERLAYS},
        heat={"meaning": heat_meaning, "top": heat_top, "stops": HEAT_GRADIENT},
        class_colours=colours,
        classes_name=classes_name,
        scale_bar=_scale_bar(places, units_per_mm, cell),
        name=name,
    )


def _named(pixels: Pixels | None) -> Mapping[str, np.ndarray]:
    if pixels is None:
        return {}
    return pixels if isinstance(pixels, Mapping) else {"": pixels}


def _scale(places: Sequence[_Place], widest: float, tallest: float) -> float:
    """Size each pane's pixels, and return the units to a millimetre at which every calibrated pane fits."""

    def fitting(place: _Place) -> float:
        down, across = place.pane.spacing_mm or (1, 1)
        return min(widest / (place.columns * across), tallest / (place.rows * down))

    shown = [place for place in places if place.rows]
    shared = min((fitting(place) for place in shown if place.pane.spacing_mm), default=0.0)
    for place in shown:
        spacing = place.pane.spacing_mm
        place.down, place.across = (shared * mm for mm in spacing) if spacing else (fitting(place),) * 2
    return shared


def _arrange(places: Sequence[_Place], columns: int, cell: float) -> list[dict[str, Any]]:
    rows, top = [], 0.0
    for first in range(0, len(places), columns):
        row = places[first : first + columns]
        height = max(place.rows * place.down for place in row)
        title = _TITLE if any(place.pane.title for place in row) else _GAP
        for place in row:
            place.left = _GAP / 2 + place.pane.align * (cell - _GAP - place.columns * place.across)
            place.top = title + (height - place.rows * place.down) / 2
        bottom = top + title + height + (_CAPTION if any(place.pane.caption for place in row) else _GAP)
        rows.append({"places": row, "top": round(top), "bottom": round(bottom)})
        top = bottom
    return rows


def _scale_bar(places: Sequence[_Place], units_per_mm: float, cell: float) -> tuple[int, float] | None:
    """Its length in millimetres and in the drawing. None unless it is true of every pane."""
    if not all(place.pane.spacing_mm for place in places if place.rows):
        return None
    return next(((mm, mm * units_per_mm) for mm in _SCALE_BARS_MM if mm * units_per_mm <= min(cell / 2, 110)), None)


def _layers(place: _Place, coding: GreyCoding, heat_top: float, colours: Sequence[Colour]) -> dict[str, Any]:
    pane, detail = place.pane, 2 * max(place.across, place.down)  # twice the screen's is enough for a figure
    heat = {name: heat_layer(values, heat_top, detail) for name, values in _named(pane.heat).items()}
    boxed = [(outline, bounds(outline.mask)) for outline in pane.outlines]
    return {
        "greys": {name: coding.layer(values, detail) for name, values in _named(pane.pixels).items()},
        "heat": {name: layer for name, layer in heat.items() if layer},
        "classes": pane.classes is not None and class_layer(pane.classes, colours),
        "background": pane.background is not None and outline_path(pane.background),
        "outlines": [
            {"path": outline_path(each.mask), "label": each.label, "dashed": each.dashed, **_beside(box, place)}
            for each, box in boxed
            if box[0].stop
        ],
    }


def _beside(box: Box, place: _Place) -> dict[str, Any]:
    """Where an outline's label goes: clear of it, on the side that has more room."""
    rows, columns = box
    rightward = columns.start < place.columns - columns.stop
    x = place.left + (columns.stop * place.across + 6 if rightward else columns.start * place.across - 6)
    y = place.top + (rows.start + rows.stop) / 2 * place.down + 5
    return {"x": round(x), "y": round(y), "anchor": "start" if rightward else "end"}
