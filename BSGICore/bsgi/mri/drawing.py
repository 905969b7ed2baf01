"""Draw on a picture: outlines, labels that keep clear of each other, the patient's sides and a scale bar."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

Colour = tuple[int, int, int]
Rectangle = tuple[float, float, float, float]  # left, top, right and bottom

PIXELS_A_MM = 2
_LABEL_SIZE = (28, 24)
_BAR_MM = 20


class Mark(NamedTuple):
    mask: np.ndarray
    label: str
    colour: Colour


def grey(values: np.ndarray, top: float) -> np.ndarray:
    return np.repeat((255 * (values / max(top, 1e-30)).clip(0, 1)).astype(np.uint8)[..., None], 3, axis=2)


def scaled(rgb: np.ndarray, spacing: np.ndarray, zoom: float = 1, smooth: bool = True) -> Image.Image:
    rows, columns = np.maximum(np.rint(spacing * rgb.shape[:2] * PIXELS_A_MM * zoom), 1).astype(int).tolist()
    method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    return Image.fromarray(rgb).resize((columns, rows), method)


def annotated(picture: Image.Image, marks: Sequence[Mark], corners: str, zoom: float = 1) -> Image.Image:
    """`corners` holds the letters of the picture's left and right sides."""
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(20)
    width, height = picture.size

    def write(place: tuple[float, float], text: str, colour: Colour | str, anchor: str) -> None:
        draw.text(place, text, colour, font, anchor=anchor, stroke_width=2, stroke_fill="black")

    bar = _BAR_MM * PIXELS_A_MM * zoom
    taken: list[Rectangle] = [(0, 0, 30, 32), (width - 30, 0, width, 32), (0, height - 32, bar + 90, height)]
    labelled = [(mark, edge) for mark in marks if len(edge := _draw_outline(picture, mark)) and mark.label]
    places = label_places([(*edge.min(axis=0), *edge.max(axis=0)) for _, edge in labelled], taken, picture.size)
    for (mark, edge), (x, y) in zip(labelled, places, strict=True):
        nearest = tuple(edge[np.hypot(*(edge - (x, y)).T).argmin()].tolist())
        if (distance := math.dist((x, y), nearest)) > _LABEL_SIZE[1]:
            share = _LABEL_SIZE[1] / 2 / distance
            draw.line([(x + share * (nearest[0] - x), y + share * (nearest[1] - y)), nearest], mark.colour)
        write((x, y), mark.label, mark.colour, "mm")
    write((8, 6), corners[0], "white", "la")
    write((width - 8, 6), corners[1], "white", "ra")
    draw.rectangle((9, height - 19, 10 + bar, height - 13), "white", "black")
    write((18 + bar, height - 16), f"{_BAR_MM} mm", "white", "lm")
    return picture


def _draw_outline(picture: Image.Image, mark: Mark) -> np.ndarray:
    """Returns its pixels, as (x, y)."""
    large = Image.fromarray(mark.mask).resize(picture.size).convert("L")
    if not (box := large.getbbox()):
        return np.empty((0, 2))
    box = (box[0] - 2, box[1] - 2, box[2] + 2, box[3] + 2)
    inside = large.crop(box)
    edge = ImageChops.subtract(inside.filter(ImageFilter.MaxFilter(3)), inside)
    picture.paste(mark.colour, box, edge)
    return np.argwhere(np.asarray(edge).T) + box[:2]


def label_places(
    boxes: Sequence[Rectangle], taken: Sequence[Rectangle], size: tuple[int, int]
) -> list[tuple[float, float]]:
    """For each box, the centre of a label: the nearest place that covers no other label, and if possible no box."""
    half = np.divide(_LABEL_SIZE, 2)
    xs, ys = np.ix_(*(np.arange(edge, max(end - edge, edge + 1), 4) for edge, end in zip(half, size, strict=True)))
    chosen = []

    def covered(rectangles: Sequence[Rectangle]) -> np.ndarray:
        hit = np.zeros((xs.size, ys.size), bool)
        for left, top, right, bottom in rectangles:
            hit |= ((xs + half[0] > left) & (xs - half[0] < right)) & ((ys + half[1] > top) & (ys - half[1] < bottom))
        return hit

    on_a_box, on_a_text = covered(boxes), covered(taken)
    for box in boxes:
        costs = np.hypot(xs - (box[0] + box[2]) / 2, ys - (box[1] + box[3]) / 2) + 100 * on_a_box + 1e6 * on_a_text
        column, row = np.unravel_index(costs.argmin(), costs.shape)
        x, y = xs[column, 0], ys[0, row]
        chosen.append((float(x), float(y)))
        on_a_text |= covered([(x - half[0], y - half[1], x + half[0], y + half[1])])
    return chosen
