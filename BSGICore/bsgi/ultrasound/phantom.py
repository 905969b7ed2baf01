"""A caricature of a sonogram, for the self-tests. No model is trained on it."""

import numpy as np
from scipy import ndimage

_SIZE, _CENTRE = (200, 240), (80, 120)


def sonogram(seed: int = 0, malignant: bool = False, has_mass: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """8-bit grey values and the mass's mask. A benign mass is oval in layered tissue; a cancer is tall and spiky."""
    rng = np.random.default_rng(seed)
    down, across = np.indices(_SIZE) - np.reshape(_CENTRE, (2, 1, 1))
    height, width = (
        (rng.uniform(26, 34), rng.uniform(22, 30)) if malignant else (rng.uniform(16, 22), rng.uniform(30, 42))
    )
    angle = np.arctan2(down / height, across / width)
    edge = 1 + (0.2 if malignant else 0.02) * np.sin(rng.integers(5, 8) * angle + rng.uniform(0, 6))
    mask = np.hypot(down / height, across / width) < edge * has_mass
    brightness = 120 - 80 * ndimage.gaussian_filter(mask * 1.0, 4 if malignant else 1)
    brightness *= np.where((abs(across) < 0.8 * width) & (down > height) & has_mass, 0.5 if malignant else 1.25, 1)
    speckle = ndimage.gaussian_filter(rng.normal(size=_SIZE), (1.2, 1.5) if malignant else (1, 3.5))
    return (brightness * (1 + 0.22 * speckle / speckle.std())).clip(0, 255).astype(np.uint8), mask
