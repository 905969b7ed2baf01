"""Pictures of an exam, as radiologists hang them: the patient's right on the left, and the front or the head on top."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

from bsgi.mri.examination import Examination
from bsgi.mri.maps import KINETIC_COLOURS
from bsgi.reading.dce.grids import Upright

_PIXELS_A_MM = 2
_OUTLINE = (0, 229, 255)
_ZOOMED_MM = 130


def pictures(found: Examination) -> dict[str, Image.Image]:
    """Projections with the ranked regions; a slice through the first of them; and the heatmap, if there is one."""
    mapped, phases = found.mapped, found.mapped.phases
    upright = Upright.of(phases.geometry)
    spacing = np.array(phases.geometry.spacing_mm)[list(upright.order)]
    masks = [region.mask(phases.pre.shape) for region in mapped.regions]

    def across(axis: int, take: Callable[[np.ndarray, int], np.ndarray], volume: np.ndarray) -> np.ndarray:
        """`volume` reduced along an upright axis, in its own memory order, which is much the faster."""
        source_axis = upright.order[axis]
        flat = upright.turn(np.expand_dims(take(volume, source_axis), source_axis)).squeeze(axis)
        return flat if axis == 0 else flat[::-1]

    def brightest(volume: np.ndarray, axis: int) -> np.ndarray:
        return volume.max(axis, where=mapped.searched, initial=0)

    drawn = {}
    second_view = ("sagittal", 2) if len(mapped.sides) == 1 else ("coronal", 1)
    for name, axis in (("axial", 0), second_view):
        projection = across(axis, brightest, mapped.maps.subtraction1)
        grey = _scaled(_grey(projection, np.quantile(projection, 0.999)), np.delete(spacing, axis))
        drawn[f"projection_{name}"] = _marked(grey.copy(), [across(axis, np.any, mask) for mask in masks], axis)
        if axis == 0 and found.heatmap is not None:
            drawn["heatmap"] = _marked(_heated(grey, across(axis, np.max, found.heatmap)), [], axis)
    if masks:
        axis, place = upright.order.index(0), round(mapped.regions[0].centre[0])
        post, kinetics, mask = (
            across(axis, lambda volume, _: volume[place], volume)
            for volume in (phases.post1, mapped.maps.kinetics, masks[0])
        )
        drawn["kinetics"] = _kinetics(post, kinetics, mask, np.delete(spacing, axis))
    return drawn


def _grey(values: np.ndarray, top: float) -> np.ndarray:
    return np.repeat((255 * (values / max(top, 1e-30)).clip(0, 1)).astype(np.uint8)[..., None], 3, axis=2)


def _scaled(rgb: np.ndarray, spacing: np.ndarray, smooth: bool = True, zoom: float = 1) -> Image.Image:
    rows, columns = np.maximum(np.rint(spacing * rgb.shape[:2] * _PIXELS_A_MM * zoom), 1).astype(int).tolist()
    method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    return Image.fromarray(rgb).resize((columns, rows), method)


def _marked(picture: Image.Image, masks: list[np.ndarray], axis: int) -> Image.Image:
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(22)
    for rank, mask in enumerate(masks, 1):
        large = Image.fromarray(mask).resize(picture.size).convert("L")
        if box := large.getbbox():
            box = (box[0] - 2, box[1] - 2, box[2] + 2, box[3] + 2)
            inside = large.crop(box)
            picture.paste(_OUTLINE, box, ImageChops.subtract(inside.filter(ImageFilter.MaxFilter(5)), inside))
            beside = (box[2] + 2, (box[1] + box[3]) / 2)
            draw.text(beside, str(rank), _OUTLINE, font, anchor="lm", stroke_width=2, stroke_fill="black")
    left, right = "AP" if axis == 2 else "RL"
    draw.text((8, 6), left, "white", font)
    draw.text((picture.width - 8, 6), right, "white", font, anchor="ra")
    return picture


def _heated(grey: Image.Image, heat: np.ndarray) -> Image.Image:
    level = np.asarray(Image.fromarray(np.ascontiguousarray(heat)).resize(grey.size)).clip(0, 1)[..., None]
    colour, cover = 255 * (level * (3, 1.5, 0) - (0, 0.5, 0)).clip(0, 1), (2 * level).clip(0, 0.6)
    return Image.fromarray((np.asarray(grey) * (1 - cover) + colour * cover).astype(np.uint8))


def _kinetics(post: np.ndarray, kinetics: np.ndarray, mask: np.ndarray, spacing: np.ndarray) -> Image.Image:
    """Around the region: the first post-contrast phase, and beside it the same under the kinetic colours."""
    centre = np.argwhere(mask).mean(axis=0) if mask.any() else np.array(mask.shape) / 2
    size = np.minimum(np.rint(_ZOOMED_MM / spacing), post.shape).astype(int)
    starts = np.clip(np.rint(centre - size / 2), 0, post.shape - size).astype(int)
    window = tuple(slice(start, start + length) for start, length in zip(starts, size, strict=True))
    grey = _grey(post[window], np.quantile(post[window], 0.998))
    colours = np.array([(0, 0, 0), *KINETIC_COLOURS.values()], np.uint8)[kinetics[window]]
    return _scaled(np.hstack([grey, np.where(kinetics[window][..., None] > 0, colours, grey)]), spacing, False, 1.5)
