"""Lesion IDs and response in simulated patients with three visits: python benchmarks/accuracy/following.py"""

import argparse
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import bsgi
from bsgi.detection.modality import GAMMA
from bsgi.reading import read_mask, write_nrrd
from bsgi.simulation import simulate_visits
from bsgi.simulation.dicom import write_dicom
from bsgi.statistics.proportions import exact_interval
from bsgi.tables import read_table, write_table

COURSES = ((1, 1), (0.8, 0.6), (0.6, 0), (1, 1.4))  # the size at the second and third visit, over the first


def write_cohort(folder, patients, seed, population):
    """Only breasts with a lesion are written. Returns each image's simulated view and visit, by its source."""
    truth, rows, index = {}, [], 0
    while len({each.view.patient for each, _, _ in truth.values()}) < patients:
        course = COURSES[index % len(COURSES)]
        visits, index = simulate_visits(seed, index, course, population), index + 1
        sides = {each.view.side for each in visits[0] if each.lesions}
        for number, visit in enumerate(visits):
            for each in (each for each in visit if each.view.side in sides):
                image = folder / f"{each.view.source}-{number}.dcm"
                write_dicom(image, each, each.view.study)
                truth[str(image)] = replace(each, frames=None), number, (1, *course)[number]
                # Shuffled, so that the order of the rows tells nothing.
                for lesion in np.random.default_rng(len(rows)).permutation(each.lesions) if each.lesions else [None]:
                    mask = folder / "masks" / f"{len(rows)}.nrrd"
                    write_nrrd(mask, lesion.mask if lesion else each.mask, each.view.geometry)
                    rows.append({"image": image, "mask": mask})
    write_table(folder / "outlined.csv", rows)
    return truth


def ids_of_lesions(out, truth):
    """For each true lesion, the ID of its best outline in each visit and view."""
    best = defaultdict(dict)
    for row in read_table(out / "lesions.csv").rows():
        simulated, visit, _ = truth[row["source"]]
        mask, view = read_mask(out / row["mask"], simulated.view), simulated.view
        dice = {
            each.number: 2 * (mask & each.mask).sum() / (mask.sum() + each.mask.sum()) for each in simulated.lesions
        }
        if dice and dice[number := max(dice, key=dice.get)] > 0.1:
            seen = best[view.patient, view.side, number]
            seen[visit, view.view] = max(seen.get((visit, view.view), (0, "")), (dice[number], row["lesion_id"]))
    return {lesion: {key: name for key, (_, name) in seen.items()} for lesion, seen in best.items()}


def share(name, outcomes):
    if outcomes:
        low, high = exact_interval(sum(outcomes), len(outcomes))
        print(f"{name}: {sum(outcomes)} of {len(outcomes)}, {np.mean(outcomes):.1%} ({low:.1%} to {high:.1%})")


def print_ids(ids):
    owners, in_breast = Counter(name for seen in ids.values() for name in set(seen.values())), Counter()
    in_breast.update(lesion[:2] for lesion in ids)
    followed = {lesion: seen for lesion, seen in ids.items() if len({visit for visit, _ in seen}) > 1}
    kept = {key: len(names := set(seen.values())) == 1 and owners[names.pop()] == 1 for key, seen in followed.items()}
    share("One ID of its own in every view and visit", list(kept.values()))
    share("  alone in its breast", [is_kept for key, is_kept in kept.items() if in_breast[key[:2]] == 1])
    share("  one of several", [is_kept for key, is_kept in kept.items() if in_breast[key[:2]] > 1])
    by_view = [
        [{name for key, name in seen.items() if key[1] == view} for view in ("CC", "MLO")] for seen in followed.values()
    ]
    share("One ID over the visits within each view", [all(len(names) <= 1 for names in each) for each in by_view])


def print_response(out, truth, ids):
    sizes = {(each.view.patient, visit + 1): size for each, visit, size in truth.values()}
    at_baseline = {name for seen in ids.values() for (visit, _), name in seen.items() if visit == 0}
    calls, unchanged = defaultdict(Counter), []
    for row in read_table(out / "response.csv").rows():
        if row["lesion_id"] in at_baseline and row["visit_number"] != "1":
            is_doubted = row["flags"] and row["change"] not in ("stable", "not imaged")
            size = sizes[row["patient"], int(row["visit_number"])]
            calls[size][row["change"] + (", flagged" if is_doubted else "")] += 1
            unchanged += [row] if size == 1 and row["size_mm"] not in ("", "0.0") else []
    for size, counts in sorted(calls.items()):
        print(f"True size {size:.0%} of baseline: {dict(counts.most_common())}")
    for name in ("size", *GAMMA.followed_measures[1:]):
        rows = [row for row in unchanged if row[f"{name}_change_percent"]]
        spread = np.std([np.log1p(float(row[f"{name}_change_percent"]) / 100) for row in rows])
        share(
            f"Unchanged, {name} (SD of log {spread:.3f}) exceeds noise",
            [r[f"{name}_exceeds_noise"] == "True" for r in rows],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--patients", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2201)
    parser.add_argument("--population", default="thesis")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        images = Path(scratch, "images")
        known = write_cohort(images, options.patients, options.seed, options.population)
        runs = {"True outlines": (images / "outlined.csv", "segment"), "Automatic": (list(known), "detect,segment")}
        for title, (inputs, steps) in runs.items():
            results = bsgi.analyze(inputs, Path(scratch, title), steps=steps).out
            print(f"\n{title}")
            print_ids(found := ids_of_lesions(results, known))
            print_response(results, known, found)
