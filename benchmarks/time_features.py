"""Feature extraction beside PyRadiomics and a warm Pictologics, in CPU time on one thread, with 64 grey levels.

The peers run in Pythons of their own, named by BSGI_PYRADIOMICS_PYTHON and BSGI_PICTOLOGICS_PYTHON.
"""

import os
import pickle
import tempfile
import timeit
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen
from time import process_time

import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

import bsgi
from bsgi.features import FeatureSettings, Lesion, extract_many, preset_settings
from bsgi.features.cases import case_lesions
from bsgi.reading import Geometry, read_image, write_nrrd
from bsgi.tables import write_table
from bsgi.tables.cases import read_cases
from builders.textured_lesions import gamma_lesion
from harness import DATA, Timing, cold_command, cold_python, warm

BIN_COUNT = 64
ULTRASOUND = DATA / "ultrasound" / "breast_usg" / "cases.csv"
PEER_SCRIPT = Path(__file__).parent / "peers" / "radiomics_peer.py"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PICTOLOGICS_NUM_THREADS"), "1")
# Each peer is compared with the preset that gives its features.
PYRADIOMICS = preset_settings("pyradiomics", bin_count=BIN_COUNT)
PICTOLOGICS = preset_settings("ultrasound", bin_count=BIN_COUNT, square_pixels=False)
FILTERED = preset_settings(PYRADIOMICS, wavelet="coif1", log_sigmas_mm=(2, 3))
OUTLINED_VOLUMES = {
    "MRI breast lesion": ("pyradiomics_baseline", "breast1_image.nrrd", "breast1_label.nrrd"),
    "MRI brain tumour": ("pyradiomics_baseline", "brain2_image.nrrd", "brain2_label.nrrd"),
    "CT lung tumour": ("ibsi1_ct_phantom", "phantom.nii.gz", "mask.nii.gz"),
}
ROUNDS, SECONDS = 3, 1  # each comparison takes at least these
FIRST_USE = (
    "import numpy, bsgi; x = numpy.arange(9216).reshape(96, 96); bsgi.extract_features(x, x > 9e3, 1, 'pyradiomics')"
)


def volumes() -> dict[str, Lesion]:
    before, exam, box = (
        read_image(DATA / "mri_duke_153" / f"{name}.nii.gz") for name in ("pre", "post1", "tumour_box")
    )
    parts, _ = ndimage.label((box.pixels > 0) & (exam.pixels > np.maximum(1.7 * before.pixels, 150)))
    tumour = parts == np.bincount(parts[parts > 0]).argmax()
    volume = exam.pixels[40:100, :80, :100].copy()  # round the tumour
    z, y, x = np.indices(volume.shape)
    ball = np.hypot((z - 30) / 22, np.hypot(y - 45, x - 55) / 26.55) < 1
    found = {
        "MRI breast tumour": Lesion(exam.pixels, tumour, exam.geometry.spacing_mm),
        "MRI region": Lesion(volume, ball, exam.geometry.spacing_mm),
    }
    for name, (folder, *files) in OUTLINED_VOLUMES.items():
        image, mask = (read_image(DATA / folder / file) for file in files)
        found[name] = Lesion(image.pixels, mask.pixels > 0, image.geometry.spacing_mm)
    return found


def lesion_groups(gamma_count: int, sonograms: slice) -> dict[str, list[Lesion]]:
    gamma = [Lesion(*gamma_lesion(seed), (2.46, 2.46)) for seed in range(gamma_count)]
    ultrasound = [lesion for case in read_cases(ULTRASOUND)[sonograms] for lesion in case_lesions(case)]
    typical = min(ultrasound, key=lambda lesion: abs(lesion.mask.sum() - 20_000))
    mean_size = np.mean([lesion.mask.sum() for lesion in ultrasound])
    solid = sorted(volumes().items(), key=lambda named: named[1].mask.sum())
    return {
        f"BSGI lesion of {gamma[0].mask.sum()} pixels, simulated": gamma[:1],
        f"ultrasound lesion of {typical.mask.sum():,} pixels, real": [typical],
        **{f"{name} of {lesion.mask.sum():,} voxels, real": [lesion] for name, lesion in solid},
        f"{len(gamma)} BSGI lesions, simulated": gamma,
        f"{len(ultrasound)} ultrasound lesions of {mean_size:,.0f} pixels on average, real": ultrasound,
    }


@contextmanager
def running(peer: str, settings: FeatureSettings, groups: dict[str, list[Lesion]], folder: Path) -> Iterator[Callable]:
    """A function that has the peer go through a group, for its seconds and number of features; 0 without it."""
    if not (python := os.environ.get(f"BSGI_{peer.upper()}_PYTHON")):
        yield lambda name: (0, 0)
        return

    def portable(lesion: Lesion) -> tuple:  # another NumPy cannot unpickle this one's arrays
        arrays = (lesion.image, lesion.mask.astype(np.uint8))
        return *((array.tobytes(), array.dtype.str, array.shape) for array in arrays), lesion.spacing

    def ask(name: str) -> tuple[float, int]:
        print(name, file=process.stdin, flush=True)
        seconds, features = process.stdout.readline().split()
        return float(seconds), int(features)

    work = {name: [*map(portable, lesions)] for name, lesions in groups.items()}
    (path := folder / "lesions.pickle").write_bytes(pickle.dumps((BIN_COUNT, list(settings.log_sigmas_mm), work)))
    command = [python, PEER_SCRIPT, peer.lower(), path]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=os.environ | ONE_THREAD) as process:
        yield ask


def beside(peer: str, settings: FeatureSettings, groups: dict[str, list[Lesion]], folder: Path) -> Iterable[Timing]:
    """The two take turns, so that other work on the machine slows both alike. The first turn is not counted."""
    burst = 5 if peer == "Pictologics" else 1  # its calls are so short that cold caches would count
    with running(peer, settings, groups, folder) as ask, threadpool_limits(1):
        for name, lesions in groups.items():
            note, (_, theirs) = f"{len(extract_many(lesions, settings)[0])} features", ask(name)
            note += f"; the peer gives {theirs}" if theirs else ""
            turns: list[tuple[float, float]] = []
            while len(turns) < ROUNDS or np.sum(turns) < SECONDS:
                ours = timeit.repeat(
                    partial(extract_many, lesions, settings), timer=process_time, repeat=burst, number=1
                )
                turns += [(seconds, ask(name)[0]) for seconds in ours]
            seconds, peer_seconds = np.median(turns, axis=0).tolist()
            feature = "Features with wavelet and LoG" if settings.filtered else "Features"
            yield Timing(feature, "Python", "warm", name, seconds, None, peer, peer_seconds or None, note)


def gamma_cases(folder: Path, count: int) -> Path:
    for seed in range(count):
        for name, array in zip(("image", "mask"), gamma_lesion(seed), strict=True):
            write_nrrd(folder / f"{name}{seed}.nrrd", array, Geometry((2.46, 2.46)))
    write_table(folder / "cases.csv", [{"image": f"image{n}.nrrd", "mask": f"mask{n}.nrrd"} for n in range(count)])
    return folder / "cases.csv"


def run() -> Iterable[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        groups = lesion_groups(300, slice(0, None, 4))
        yield from beside("Pictologics", PICTOLOGICS, groups, folder)
        yield from beside("PyRadiomics", PYRADIOMICS, groups, folder)
        yield from beside("PyRadiomics", FILTERED, lesion_groups(20, slice(1, None, 24)), folder)
        image, mask = gamma_lesion()
        seconds = warm(lambda: bsgi.extract_features(image, mask, (2.46, 2.46), "bsgi"))
        yield Timing("Features", "Python", "warm", "BSGI lesion, simulated", seconds, note="preset bsgi, with the TBRs")
        yield Timing("Features", "Python", "cold", "import and one small lesion", *cold_python("-c", FIRST_USE))
        for cases, preset, label in (
            (gamma_cases(folder / "one", 1), "bsgi", "1 BSGI lesion, simulated"),
            (gamma_cases(folder / "many", 200), "bsgi", "200 BSGI lesions, simulated"),
            (ULTRASOUND, "ultrasound", "252 ultrasound lesions, real"),
        ):
            cost = cold_command("features", cases, "--preset", preset, "--out", folder / f"{label}.csv")
            yield Timing("Features", "command", "cold", label, *cost)
