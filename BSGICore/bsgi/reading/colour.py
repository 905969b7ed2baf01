"""Grey values from a colour picture, and which pixels are truly coloured rather than tinted."""

import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R 601, as in DICOM's YBR
_STRONGEST_TINT = 0.35
_COLOURED = 36  # levels of 255 away from the tint: above JPEG's fringes, below the dullest Doppler


def grey_and_colour(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Luma as float32, and a map of the coloured pixels if there are any. The last axis is RGB or RGBA.

    Sixteen-bit colour is brought to 0-255. Alpha is ignored.
    """
    red, green, blue = (picture[..., channel] for channel in range(3))
    scale = np.float32(1 / 257 if picture.dtype == np.uint16 and picture[..., :3].max() > 255 else 1)
    if np.array_equal(red, green) and np.array_equal(green, blue):
        return green * scale if scale != 1 else green.astype(np.float32), None
    channels = [channel.astype(np.float32) * scale for channel in (red, green, blue)]
    grey = channels[0] * _LUMA[0] + channels[1] * _LUMA[1] + channels[2] * _LUMA[2]
    reddish, bluish = (_beyond_tint(channels[index] - grey, grey) for index in (0, 2))
    coloured = reddish**2 + bluish**2 > _COLOURED**2
    return grey, coloured if np.any(coloured) else None


def _beyond_tint(chroma: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Scanners tint B-mode blue or sepia, with a chroma that grows with brightness and fades towards white."""
    some_chroma, some_grey = chroma.ravel()[::17], grey.ravel()[::17]
    midtones = (some_grey > 30) & (some_grey < 200)
    tint = float(np.median(some_chroma[midtones] / some_grey[midtones])) if midtones.any() else 0.0
    if abs(tint) > _STRONGEST_TINT:
        return chroma
    return chroma - (chroma.clip(0, 1.5 * tint * grey) if tint > 0 else chroma.clip(1.5 * tint * grey, 0))
