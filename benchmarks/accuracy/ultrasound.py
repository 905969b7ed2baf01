"""The figures in docs/evidence.md. Name the parts to run: lexicon, stability, elsewhere.

`elsewhere` scores the test sets. Give it a model's folder after it to test another than the shipped one.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import PIL.Image
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score

sys.path.extend([str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "Testing")])


from bsgi import load_model
from bsgi.models import Prediction
from bsgi.reading import Image, Segment, grey_and_colour
from bsgi.statistics import auroc, dice, dice_summary
from bsgi.tables import read_table
from bsgi.tables.cases import read_cases
from bsgi.ultrasound import lexicon
from bsgi.ultrasound.categories import CATEGORIES
from bsgi.ultrasound.mass import Mass, masses_of, read_masses
from bsgi.ultrasound.outliner.trial import SAME_MASS, loose_box, some_click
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
    for mass in islice(breast_masses(), 0, None, 4):
        before = model.examine_parts([mass]).masses[0]
        flagged["unchanged"].append(bool(mass.cleaned.flags))
        for name, pixels, mask in changed(mass):
            grey, colour = grey_and_colour(pixels) if pixels.ndim == 3 else (pixels, None)
            part = model.examine_parts(masses_of(Image(grey, colour=colour), [Segment("", mask)], name)).masses[0]
            moved[name].append(part.category != before.category)
            flagged[name].append(bool(part.mass.cleaned.flags))
    for name, flags in flagged.items():
        print(f"{name}: category changed in {sum(moved[name])} of {len(flags)}; overlays flagged in {sum(flags)}")


def elsewhere() -> None:
    """Whatever gets no category counts as a negative call, and an image that is refused as a miss."""
    model = load_model(sys.argv[-1] if Path(sys.argv[-1]).is_dir() else "ultrasound")
    for name in ("busi_curated", "bus_bra_sample"):
        cases, rng = read_cases(DATA / "ultrasound" / name / "cases.csv"), np.random.default_rng(0)
        labels, patients = np.array([case.label for case in cases]), [case.patient for case in cases]
        overlaps, answers, flags = defaultdict(list), defaultdict(list), Counter()
        for case in cases:
            parts = read_masses(case)
            image, truth = parts[0].image, np.any([part.mask for part in parts], axis=0)
            searched, boxed = model.search(image), model.finder.in_box(image, loose_box(parts[0].mask, rng))
            found = [] if model.objection(searched) else [each.mass.mask for each in searched.masses]
            overlaps["unprompted"].append(dice(np.any([*found, truth & False], axis=0), truth))
            overlaps["box"].append(dice(boxed, parts[0].mask))
            overlaps["click"].append(dice(model.finder.at_point(image, some_click(parts[0].mask, rng)), parts[0].mask))
            for way, given in {"radiologist's mask": model.examine_parts(parts), "no mask": searched}.items():
                answers[way].append(Prediction(0) if model.objection(given) else model.answer(given))
            flags.update(flag.code for flag in searched.flags)
        print(name, dict(flags))
        for prompt, values in overlaps.items():
            print(f"  Dice, {prompt}: {np.mean(values):.3f} {np.round(dice_summary(values, patients)['dice_ci95'], 3)}")
        print(
            f"  cancers found: {np.sum(np.array(overlaps['unprompted'])[labels == 1] >= SAME_MASS)} of {labels.sum()}"
        )
        for way, given in answers.items():
            area, categories = auroc(labels, [each.score for each in given], patients), [e.category for e in given]
            counts = {each: np.bincount(labels[np.equal(categories, each)], minlength=2) for each in ("", *CATEGORIES)}
            print(
                f"  {way}: AUROC {area.value:.3f} {np.round(area.ci95, 3)}; benign and malignant by category {counts}"
            )
    normals = read_cases(DATA / "ultrasound" / "busi_normal" / "cases.csv")
    marked = [model.answer(each) for each in map(model.read, normals) if each.masses]
    print(f"busi_normal: {len(marked)} of {len(normals)} marked", dict(Counter(each.category for each in marked)))
    print(" ", dict(Counter(flag.code for each in marked for flag in each.flags)))


PARTS = {"lexicon": against_the_radiologist, "stability": stability, "elsewhere": elsewhere}

if __name__ == "__main__":
    for part in [name for name in sys.argv[1:] if name in PARTS] or PARTS:
        PARTS[part]()
