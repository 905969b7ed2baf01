"""A mass as another scanner or another reader might have shown it. Training learns to ignore these changes."""

from dataclasses import replace

import numpy as np

from bsgi.classifiers.stability import perturb_outline
from bsgi.ultrasound.patch import RADIUS, Patch, blur


def variations(patch: Patch, rng: np.random.Generator) -> list[Patch]:
    grey, white = patch.grey, max(float(patch.grey.max()), 1e-6)
    speckle = blur(rng.standard_normal(grey.shape, dtype=np.float32), (0.5, 0.8))
    scanners = [
        blur(grey, 0.8),  # a coarser matrix, or speckle reduction
        blur(grey, (0, 1.2)),  # a wider beam
        white * (grey.clip(0) / white) ** rng.choice([0.7, 1.4]),  # another grey map
        (grey + rng.choice([-0.08, 0.08]) * white).clip(0),  # gain, after logarithmic compression
        grey * (1 + 0.12 * speckle),
    ]
    readers = [
        blur(patch.drawn, 0.15 * RADIUS) > 0.5,
        patch.smoothed(0.22),
        patch.distance < rng.choice([-0.08, 0.08]),
        perturb_outline(patch.mass, rng),
    ]
    outlines = [outline if 2 * outline.sum() > patch.mass.sum() else patch.mass for outline in readers]
    return [
        *(replace(patch, grey=image.astype(np.float32)) for image in scanners),
        *(replace(patch, drawn=outline.astype(np.float32)) for outline in outlines),
    ]
