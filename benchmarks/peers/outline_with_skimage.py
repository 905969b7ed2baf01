"""Both outlining methods as one would write them with SciPy and scikit-image, without the defect search."""

import numpy as np
from scipy import ndimage
from skimage import draw, feature, filters, measure, segmentation


def _breast(blurred):
    seed = np.unravel_index(blurred.argmax(), blurred.shape)
    return segmentation.flood(blurred > 0.3 * np.median(blurred[blurred > blurred.mean()]), seed)


def _outline(image, level, point):
    contours = measure.find_contours(np.pad(image, 1), level)
    around = [each - 1 for each in contours if measure.points_in_poly([point], each - 1)[0]]
    return [draw.polygon2mask(image.shape, each) for each in around[:1]]


def thesis(counts):
    blurred = filters.gaussian(counts, 3, preserve_range=True)
    breast = _breast(blurred)
    regions = measure.regionprops(measure.label(blurred * breast > 0.9 * blurred[breast].max()))
    best = max(regions, key=lambda region: 2 * np.sqrt(np.pi * region.area) / max(region.perimeter, 1))
    crop = tuple(slice(max(int(at) - 28, 0), int(at) + 28) for at in best.centroid)
    return _outline(blurred, 1.2 * blurred[crop][breast[crop]].mean(), best.centroid)


def flattened(counts, pixel_mm):
    """For a chest wall on the left or right."""
    light = filters.gaussian(counts, 2.5 / pixel_mm, preserve_range=True)
    background = ndimage.median_filter(light, (int(50 / pixel_mm) | 1, 1))
    excess = (light - background) * _breast(light)
    blobs = feature.blob_log(excess / np.sqrt(background + 1), 2.5 / pixel_mm, 9 / pixel_mm, 4, threshold=0.25)
    return [mask for blob in blobs[:3] for mask in _outline(excess, 0.4 * excess[int(blob[0]), int(blob[1])], blob[:2])]
