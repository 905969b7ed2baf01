"""Feature extraction beside PyRadiomics and a warm Pictologics, on one thread each and with 64 grey levels.

The peers run in Pythons of their own, named by BSGI_PYRADIOMICS_PYTHON and BSGI_PICTOLOGICS_PYTHON.
"""

import json
import os
import pickle
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import bsgi
from bsgi.features import Lesion, extract_many, preset_settings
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
PEERS = {
    "PyRadiomics": preset_settings("pyradiomics", bin_count=BIN_COUNT),
    "Pictologics": preset_settings("ultrasound", bin_count=BIN_COUNT, square_pixels=False),
}
FIRST_USE = (
    "import numpy, bsgi; x = numpy.arange(9216).reshape(96, 96); bsgi.extract_features(x, x > 9e3, 1, 'pyradiomics')"
)


def lesion_groups() -> dict[str, list[Lesion]]:
    gamma = [Lesion(*gamma_lesion(seed), (2.46, 2.46)) for seed in range(300)]
    ultrasound = [lesion for case in read_cases(ULTRASOUND)[::4] for lesion in case_lesions(case)]
    typical = min(ultrasound, key=lambda lesion: abs(lesion.mask.sum() - 20_000))
    exam = read_image(DATA / "mri_duke_153" / "post1.nii.gz")
    volume = exam.pixels[40:100, :80, :100].copy()  # round the tumour
    z, y, x = np.indices(volume.shape)
    ball = Lesion(volume, np.hypot((z - 30) / 22, np.hypot(y - 45, x - 55) / 26.55) < 1, exam.geometry.spacing_mm)
    mean_size = np.mean([lesion.mask.sum() for lesion in ultrasound])
    return {
        f"BSGI lesion of {gamma[0].mask.sum()} pixels, simulated": gamma[:1],
        f"ultrasound lesion of {typical.mask.sum():,} pixels, real": [typical],
        f"MRI region of {ball.mask.sum():,} voxels, real": [ball],
        f"{len(gamma)} BSGI lesions, simulated": gamma,
        f"{len(ultrasound)} ultrasound lesions of {mean_size:,.0f} pixels on average, real": ultrasound,
    }


def time_peer(peer: str, groups: dict[str, list[Lesion]], repeats: dict[str, int], folder: Path) -> dict:
    if not (python := os.environ.get(f"BSGI_{peer.upper()}_PYTHON")):
        return {}

    def portable(lesion: Lesion) -> tuple:  # another NumPy cannot unpickle this one's arrays
        arrays = (lesion.image, lesion.mask.astype(np.uint8))
        return *((array.tobytes(), array.dtype.str, array.shape) for array in arrays), lesion.spacing

    work = {name: (BIN_COUNT, repeats[name], [*map(portable, lesions)]) for name, lesions in groups.items()}
    (path := folder / "lesions.pickle").write_bytes(pickle.dumps(work))
    return json.loads(subprocess.check_output([python, PEER_SCRIPT, peer.lower(), path], env=os.environ | ONE_THREAD))


def beside_peers(groups: dict[str, list[Lesion]], folder: Path) -> Iterable[Timing]:
    for peer, settings in PEERS.items():
        cohort_repeats = 1 if peer == "PyRadiomics" else 3
        repeats = {name: cohort_repeats if len(lesions) > 1 else 9 for name, lesions in groups.items()}
        theirs = time_peer(peer, groups, repeats, folder)
        for name, lesions in groups.items():
            with threadpool_limits(1):
                seconds = warm(lambda: extract_many(lesions, settings), max(repeats[name], 3))  # noqa: B023
            note = f"{len(extract_many(lesions[:1], settings)[0])} features"
            if name in theirs:
                note += f"; the peer gives {theirs[name]['features']}"
            peer_seconds = theirs.get(name, {}).get("seconds")
            yield Timing("Features", "Python", "warm", name, seconds, None, peer, peer_seconds, note)


def gamma_cases(folder: Path, count: int) -> Path:
    for seed in range(count):
        for name, array in zip(("image", "mask"), gamma_lesion(seed), strict=True):
            write_nrrd(folder / f"{name}{seed}.nrrd", array, Geometry((2.46, 2.46)))
    write_table(folder / "cases.csv", [{"image": f"image{n}.nrrd", "mask": f"mask{n}.nrrd"} for n in range(count)])
    return folder / "cases.csv"


def run() -> Iterable[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from beside_peers(lesion_groups(), folder)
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
