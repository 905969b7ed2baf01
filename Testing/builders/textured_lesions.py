"""Seeded lesions for the feature tests. Only NumPy is needed, so PyRadiomics' own Python can build them too."""

import numpy as np


def textured_lesion(shape, seed=0, kind="int16", holes=0.0):
    """An off-centre ellipsoid with streaks and noise, as (image, mask). `holes` is the share of it left out."""
    random = np.random.RandomState(seed)  # unlike a Generator's, its stream is the same in every NumPy
    axes = np.indices(shape)
    radius = sum(((axis - 0.45 * length) / (0.3 * length + 0.3)) ** 2 for axis, length in zip(axes, shape, strict=True))
    streaks = np.sin(sum(axis * random.uniform(0.2, 0.9) for axis in axes))
    image = 200 + 150 * np.exp(-radius) + 60 * streaks + random.normal(0, 20, shape)
    return image.astype(kind), (radius < 1) & (random.uniform(size=shape) >= holes)


def gamma_lesion(seed=0):
    """A breast of 96 x 96 pixels of 2.46 mm in raw counts, and the mask of a hot lesion of about 50 pixels."""
    row, column = np.indices((96, 96))
    distance = np.hypot(row - 30.3, column - 50.2)
    expected = 0.2 + 20 * (np.hypot(row, column - 48) < 62) * (1 + 1.2 * np.exp(-(distance**2) / 20))
    return np.random.RandomState(seed).poisson(expected).astype(np.float32), distance < 4
