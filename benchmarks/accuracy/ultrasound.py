"""The figures in docs/ultrasound.md. Name the parts to run: lexicon, stability, outlining, elsewhere.

`elsewhere` scores busi_curated, a test set. Give it a model's folder after it to test another than the shipped one.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import PIL.Image
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score

sys.path.extend([str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "Testing")])

from bsgi import load_model
from bsgi.reading import Image, Segment, grey_and_colour
from bsgi.statistics import auroc, dice, operating_point
from bsgi.tables import read_table
from bsgi.tables.cases import read_cases
from bsgi.ultrasound import lexicon
from bsgi.ultrasound.mass import Mass, masses_of, read_masses
from bsgi.ultrasound.outlining import outline_at_point, outline_in_box
from builders.sonograms import with_calipers, with_doppler
from harness import DATA

BREAST = DATA / "ultrasound" / "breast_usg"
# The workbook's column for each heading, and our word for those of its words that differ.
WORKBOOK = {"shape": "Shape", "margin": "Margin", "echo": "Echogenicity", "posterior": "Posterior_features"}
SYNONYMS = {"no": "no posterior features", "complex cystic/solid": "heterogeneous", "combined": "shadowing"}


def breast_masses() -> Iterator[Mass]:
    return (read_masses(case)[0] for case in read_cases(BREAST / "cases.csv"))


def against_the_radiologist() -> None:
    rows = {row["Image_filename"]: row for row in read_table(next(BREAST.glob("*.xlsx"))).rows()}
    described = {Path(mass.image.source).name: mass.descriptors for mass in breast_masses()}
    for heading, column in WORKBOOK.items():
        theirs = [rows[name][column].partition(" - ")[0] for name in described]
        theirs = np.array([SYNONYMS.get(word, word) for word in theirs])
        ours = [lexicon.findings(descriptors)[heading] for descriptors in described.values()]
        print(f"{heading}: agreement {np.mean(theirs == ours):.0%}, kappa {cohen_kappa_score(theirs, ours):.2f}")
        strengths = [lexicon.indices(descriptors, heading) for descriptors in described.values()]
        for word in strengths[0]:
            print(
                f"  {word}: AUROC {auroc(theirs == word, np.nan_to_num([each[word] for each in strengths])).value:.2f}"
            )


def changed(mass: Mass) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    grey, mask = mass.image.pixels, mass.mask
    half, radius = (grey.shape[1] // 2, grey.shape[0] // 2), np.sqrt(mask.sum() / np.pi)
    yield "half the resolution", *(np.asarray(PIL.Image.fromarray(each).resize(half)) for each in (grey, mask))
    yield "gain +20%", (grey * 1.2).clip(0, 255).round(), mask
    yield "gain -20%", (grey * 0.8).round(), mask
    yield "outline smoothed by 0.1 radius", grey, ndimage.gaussian_filter(mask.astype(np.float32), 0.1 * radius) > 0.5
    yield "calipers drawn on", with_calipers(grey, mask), mask
    yield "Doppler drawn on", with_doppler(grey, mask), mask


def stability() -> None:
    model, moved, flagged = load_model("ultrasound"), defaultdict(list), defaultdict(list)
    for mass in breast_masses():
        before = model.answer(model.most_suspicious([mass]))
        flagged["unchanged"].append(bool(mass.cleaned.flags))
        for name, pixels, mask in changed(mass):
            grey, colour = grey_and_colour(pixels) if pixels.ndim == 3 else (pixels, None)
            part = model.most_suspicious(masses_of(Image(grey, colour=colour), [Segment("", mask)], name))
            moved[name].append(model.answer(part).category != before.category)
            flagged[name].append(bool(part.mass.cleaned.flags))
    for name, flags in flagged.items():
        print(f"{name}: category changed in {sum(moved[name])} of {len(flags)}; overlays flagged in {sum(flags)}")


def outlining() -> None:
    """The weights were chosen on the odd rows, so the even rows are reported. Boxes are off by up to 6% a side."""
    rng, overlaps = np.random.default_rng(0), defaultdict(list)
    for mass in list(breast_masses())[1::2]:
        marked, depth = np.argwhere(mass.mask), ndimage.distance_transform_edt(mass.mask)
        low, high = marked.min(axis=0), marked.max(axis=0)
        slack = (high - low) * rng.uniform(-0.03, 0.06, (2, 2))
        proposals = {
            "box": outline_in_box(mass.image, low - slack[0], high + slack[1]),
            "click": outline_at_point(mass.image, rng.choice(np.argwhere(depth > 0.6 * depth.max()))),
        }
        for name, mask in proposals.items():
            overlaps[name].append(dice(mask, mass.mask))
    for name, values in overlaps.items():
        print(f"{name}: Dice mean {np.mean(values):.2f}, median {np.median(values):.2f}, n = {len(values)}")


def elsewhere() -> None:
    model = load_model(sys.argv[-1] if Path(sys.argv[-1]).is_dir() else "ultrasound")
    cases = read_cases(DATA / "ultrasound" / "busi_curated" / "cases.csv")
    answers = [model.predict(case, allow_unsuitable=True) for case in cases]
    labels, patients = np.array([case.label for case in cases]), [case.patient for case in cases]
    area = auroc(labels, [answer.score for answer in answers], patients)
    point = operating_point(labels, np.array([answer.category != "3" for answer in answers]), patients)
    print(f"AUROC {area.value:.3f} {np.round(area.ci95, 3)}")
    for name in ("sensitivity", "specificity"):
        print(f"{name} {point[name]:.3f} {np.round(point[f'{name}_ci95'], 3)}")
    for word in ("calipers", "Doppler", "unsuitable"):
        print(f"flagged for {word}: {sum(word in ' '.join(answer.flags) for answer in answers)} of {len(answers)}")


PARTS = {"lexicon": against_the_radiologist, "stability": stability, "outlining": outlining, "elsewhere": elsewhere}

if __name__ == "__main__":
    for part in [name for name in sys.argv[1:] if name in PARTS] or PARTS:
        PARTS[part]()
