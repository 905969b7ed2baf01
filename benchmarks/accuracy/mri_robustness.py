"""Whether the MRI rules hold on changed real exams, and on simulated signal in real shapes.

python benchmarks/accuracy/mri_robustness.py [copies] [maps]
"""

import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

sys.path.extend([str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "Testing")])

import numpy as np

from bsgi.mri import find_exam, load_phases
from bsgi.mri.mapping import map_exam
from builders.mr_changes import RealExam, changed_copy
from builders.mr_tissue_maps import dice, map_exam_of, tissue_shares
from harness import DATA

SEEDS = {"development": range(72), "held out": range(1000, 1096)}
MAPS = {"development": (62, 70, 78, 86, 94, 100), "held out": (58, 66, 74, 82, 90, 98)}


def real_exams() -> list[RealExam]:
    """The known tumour is the first region of the unchanged exam, which the tests hold against its description."""
    with tempfile.TemporaryDirectory() as scratch:
        with zipfile.ZipFile(DATA / "mri_nact_pilot/UCSF-BR-06_dicom.zip") as archive:
            archive.extractall(scratch)
        exams = {"duke": load_phases(find_exam(DATA / "mri_duke_153")), "nact": load_phases(find_exam(scratch))}
    return [RealExam.of(each, map_exam(each).regions[0].mask(each.pre.shape), name) for name, each in exams.items()]


def copies() -> None:
    exams = real_exams()
    for part, seeds in SEEDS.items():
        counts: Counter[str] = Counter()
        for seed in seeds:
            phases, tumour, changes = changed_copy(exams[seed % 2], seed)
            mapped = map_exam(phases)
            is_first = bool(mapped.regions) and mapped.regions[0].values(tumour).mean() > 0.5
            volume = mapped.regions[0].inside.sum() / tumour.sum() if is_first else 0
            in_doubt = any(breast.doubts for breast in mapped.breasts if breast.regions or not mapped.regions)
            outcomes = {"first region is the tumour": is_first, "volume within 20%": abs(volume - 1) <= 0.2}
            outcomes |= {"cannot tell": in_doubt, "nothing found": not (mapped.regions or in_doubt)}
            counts.update({name: int(holds) for name, holds in outcomes.items()})
            if abs(volume - 1) > 0.2:
                print(f"  seed {seed}, {', '.join(changes)}: {volume:.0%} of the volume")
        print(f"{len(seeds)} changed copies, {part}:", "; ".join(f"{name} {count}" for name, count in counts.items()))


def maps() -> None:
    for part, numbers in MAPS.items():
        rows, found = [], []
        for number in numbers:
            shares = tissue_shares(DATA / f"breast_tissue_maps/exam_{number}.nrrd")
            for seed in range(4 * number, 4 * number + 4):
                exam = map_exam_of(shares, seed, lesions=4)
                mapped = map_exam(exam.phases)
                rises = [each.bpe_percent for each in mapped.breasts if each.bpe_percent is not None]
                overlaps = (
                    dice(mapped.breast_labels() > 0, exam.breast),
                    dice(mapped.on_exam_grid(mapped.gland), exam.gland),
                )
                rows.append((*overlaps, np.mean(rises) - exam.bpe_percent if rises else np.nan))
                found += [any(region.values(mask).mean() > 0.5 for region in mapped.regions) for mask in exam.lesions]
        (breast, gland, bias), (worst_breast, worst_gland, _) = np.nanmean(rows, axis=0), np.nanmin(rows, axis=0)
        print(
            f"{len(rows)} exams with simulated signal, {part}: Dice {breast:.3f} (least {worst_breast:.2f}) for the "
            f"breast and {gland:.3f} ({worst_gland:.2f}) for its gland; background enhancement is off by {bias:+.1f} "
            f"points; {sum(found)} of {len(found)} lesions found"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("copies", "maps"):
        {"copies": copies, "maps": maps}[name]()
