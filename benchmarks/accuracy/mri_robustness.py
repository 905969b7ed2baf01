"""Whether the MRI rules hold on changed real exams, and on simulated signal in real shapes.

python benchmarks/accuracy/mri_robustness.py [copies] [awkward] [edge] [cured] [maps] [gland] [--development]

Change the rules only by what `--development` shows. The reported figures use other seeds and other tissue maps.
"""

import sys
import tempfile
import zipfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

sys.path.extend([str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "Testing")])

import numpy as np

from bsgi.mri import find_exam, load_phases
from bsgi.mri.given import image_of
from bsgi.mri.loading import Phases
from bsgi.mri.mapping import Breast, Mapped, map_exam
from bsgi.reading import read_segments
from builders.mr_changes import OF_THE_SCAN, RealExam, changed_copy
from builders.mr_lesions import KINDS, SITES, LesionPlanter, breast_with
from builders.mr_tissue_maps import dice, map_exam_of, tissue_shares
from harness import DATA

IS_DEVELOPMENT = "--development" in sys.argv
FIRST_SEED = 0 if IS_DEVELOPMENT else 12000
MAPS = (62, 70, 78, 86, 94, 100) if IS_DEVELOPMENT else (58, 66, 74, 82, 90, 98)
SCRATCH = tempfile.TemporaryDirectory()


@cache
def real_mapped() -> dict[str, Mapped]:
    with zipfile.ZipFile(DATA / "mri_nact_pilot/UCSF-BR-06_dicom.zip") as archive:
        archive.extractall(SCRATCH.name)
    folders = {"duke": DATA / "mri_duke_153", "nact": SCRATCH.name}
    return {name: map_exam(load_phases(find_exam(folder))) for name, folder in folders.items()}


def real_exams() -> list[RealExam]:
    """The known tumour is the first region of the unchanged exam, which the tests hold against its description."""
    return [RealExam.of(m.phases, m.regions[0].mask(m.phases.pre.shape), name) for name, m in real_mapped().items()]


def copies(count: int = 120) -> None:
    exams, counts = real_exams(), Counter[str]()
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        phases, tumour, changes = changed_copy(exams[seed % 2], seed)
        mapped = map_exam(phases)
        breast = breast_with(mapped, tumour)
        is_first = bool(mapped.regions) and mapped.regions[0].values(tumour).mean() > 0.5
        volume = mapped.regions[0].inside.sum() / tumour.sum() if is_first else 0
        outcomes = {"first region is the tumour": is_first, "volume within 20%": abs(volume - 1) <= 0.2}
        outcomes |= {"cannot tell": bool(breast.doubts), "nothing found": not (breast.regions or breast.doubts)}
        counts.update({name: int(holds) for name, holds in outcomes.items()})
        if abs(volume - 1) > 0.2 or breast.doubts:
            doubts = [flag.code for flag in breast.doubts]
            print(f"  seed {seed}, {', '.join(changes)}: {volume:.0%} of the volume", *doubts, flush=True)
    print(f"{count} changed copies:", dict(counts), flush=True)


@cache
def planter(number: int) -> LesionPlanter:
    return LesionPlanter(real_exams()[number])


def outcome_of(phases: Phases, tumour: np.ndarray) -> str:
    """A lesion is outlined if the regions hold half of it, with any dead core and the gaps between its clumps."""
    mapped = map_exam(phases)
    breast = breast_with(mapped, tumour)
    if sum(region.values(tumour).sum() for region in mapped.regions) > 0.5 * tumour.sum():
        return "outlined"
    if breast.doubts:
        return "cannot tell"
    if any(region.values(tumour).mean() > 0.4 for region in mapped.regions):
        return "in part"
    return "missed" if breast.regions else "nothing found"


def awkward(count: int = 120) -> None:
    """Lesions that are not plain masses, in hard places."""
    counts = defaultdict(Counter)
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        kind, site = list(KINDS)[seed // 2 % len(KINDS)], SITES[seed // 2 % len(SITES)]
        phases, tumour, changes = changed_copy(planter(seed % 2).planted(kind, site, seed), seed, OF_THE_SCAN)
        counts[kind][outcome := outcome_of(phases, tumour)] += 1
        if outcome in ("missed", "nothing found"):
            print(f"  seed {seed}, {kind}, {site}, {', '.join(changes)}: {outcome}", flush=True)
    for kind, outcomes in counts.items():
        print(f"{outcomes.total()} {kind} lesions with simulated signal:", dict(outcomes), flush=True)


def edge(count: int = 60) -> None:
    exams = (planter(seed % 2).at_lower_edge(seed) for seed in range(FIRST_SEED, FIRST_SEED + count))
    counts = Counter(outcome_of(Phases(*exam.volumes, exam.geometry), exam.tumour) for exam in exams)
    print(f"{count} deep masses at the lower edge, with simulated signal:", dict(counts), flush=True)


def cured(count: int = 60) -> None:
    """The same exams with no lesion added. Without them, a rule that doubts every breast would seem perfect."""
    counts = Counter[str]()
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        phases, _, _ = changed_copy(planter(seed % 2).cured, seed, OF_THE_SCAN)
        counts.update(map(answer_of, map_exam(phases).breasts))
    print(f"The breasts of {count} changed copies without their tumour:", dict(counts), flush=True)


def answer_of(breast: Breast) -> str:
    return "cannot tell" if breast.doubts else "a region" if breast.regions else "nothing found"


def maps() -> None:
    rows, found, healthy = [], [], Counter[str]()
    for number in MAPS:
        shares = tissue_shares(DATA / f"breast_tissue_maps/exam_{number}.nrrd")
        for seed in range(FIRST_SEED + 4 * number, FIRST_SEED + 4 * number + 4):
            exam = map_exam_of(shares, seed, lesions=4)
            mapped = map_exam(exam.phases)
            rises = [each.bpe_percent for each in mapped.breasts if each.bpe_percent is not None]
            overlaps = (
                dice(mapped.breast_labels() > 0, exam.breast),
                dice(mapped.on_exam_grid(mapped.gland), exam.gland),
            )
            rows.append((*overlaps, np.mean(rises) - exam.bpe_percent if rises else np.nan))
            found += [any(region.values(mask).mean() > 0.5 for region in mapped.regions) for mask in exam.lesions]
            healthy.update(map(answer_of, map_exam(map_exam_of(shares, seed, lesions=0).phases).breasts))
    (breast, gland, bias), (worst_breast, worst_gland, _) = np.nanmean(rows, axis=0), np.nanmin(rows, axis=0)
    print(
        f"{len(rows)} exams with simulated signal: Dice {breast:.3f} (least {worst_breast:.2f}) for the breast and "
        f"{gland:.3f} ({worst_gland:.2f}) for its gland; background enhancement is off by {bias:+.1f} points; "
        f"{sum(found)} of {len(found)} lesions found. Their breasts without lesions: {dict(healthy)}",
        flush=True,
    )


def gland() -> None:
    """Beside the collection's own semi-automatic mask, which holds the tumour too."""
    mapped = real_mapped()["nact"]
    (path,) = Path(SCRATCH.name).glob("*/breast_tissue_seg/*")
    theirs = np.any([each.mask for each in read_segments(path, image_of(mapped.phases, "the exam"))], axis=0)
    ours = mapped.on_exam_grid(mapped.tissues.gland)
    ours_ml, theirs_ml = (mask.sum() * mapped.phases.spacing.prod() / 1000 for mask in (ours, theirs))
    print(f"Real gland: Dice {dice(ours, theirs):.2f}; {ours_ml:.0f} ml against the collection's {theirs_ml:.0f} ml")


if __name__ == "__main__":
    studies = {each.__name__: each for each in (copies, awkward, edge, cured, maps, gland)}
    for name in [name for name in sys.argv[1:] if name != "--development"] or studies:
        studies[name]()
