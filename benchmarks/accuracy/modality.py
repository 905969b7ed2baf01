"""How often the pixels alone tell an image's modality, and how often they are wrong.

The limits were chosen on images with an even index and on the simulator's seed 10. These are the others.
"""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bsgi.reading import Image, modality_from_pixels, read_image
from bsgi.simulation import simulate_patient

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import DATA


def odd(folder: Path, pattern: str) -> list[np.ndarray]:
    return [read_image(path).pixels for path in sorted(folder.glob(pattern))[1::2]]


def image_sets(scratch: Path) -> Iterator[tuple[str, list[np.ndarray]]]:
    yield "Sonograms, real", [each for folder in DATA.glob("ultrasound/*") for each in odd(folder, "images/*")]
    shutil.unpack_archive(next(DATA.glob("bone_scans/*.zip")), scratch)
    yield "Bone scans, real", odd(scratch, "**/*.jp*g")
    yield "NM phantoms, real", [read_image(path).pixels for path in sorted(DATA.glob("nm_dicom/[ms]*.dcm"))]
    views = [each.view.projection() for index in range(25) for each in simulate_patient(11, index, "wide")]
    yield "Breast gamma views in 8 bits, simulated", [np.rint(view * 255 / view.max()) for view in views]
    yield "MRI slices, real", list(read_image(DATA / "mri_duke_153" / "post1.nii.gz").pixels[1::4])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, images in image_sets(Path(scratch)):
            print(name, dict(Counter(modality_from_pixels(Image(pixels)) or "in doubt" for pixels in images)))


if __name__ == "__main__":
    main()
