"""`bsgi evaluate RESULTS --truth CASES`."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, strategies as st
from PIL import Image
from pytest import approx

import bsgi
from bsgi.core.files import read_json, write_json
from bsgi.core.image import Geometry
from bsgi.errors import InputError
from bsgi.reading import from_sitk, read_image, write_nrrd
from bsgi.statistics.froc import FALSE_MARK_RATES, Detections, false_mark_rate, froc_summaries
from bsgi.tables import read_table, write_table

A, B, ELSEWHERE = np.s_[..., 4:12, 4:12], np.s_[..., 20:36, 20:36], np.s_[..., 30:34, 2:6]
HALF_OF_B, INSIDE_B, EVERYTHING = np.s_[..., 20:28, 20:36], np.s_[..., 25:27, 25:27], np.s_[...]
# Each view's true lesions, and its marks with their scores.
VIEWS = {
    "p1/IM1": ([A, B], [(A, 0.9), (ELSEWHERE, 0.8), (HALF_OF_B, 0.7), (INSIDE_B, 0.3)]),
    "p2/IM1": ([A], [(EVERYTHING, 0.2)]),
    "p3/IM1": ([B], []),
    "p4/IM1": ([], []),
}
GRIDS = {
    "gamma": ((40, 40), Geometry((1.05, 1.05), (3.0, 2.0, 0.0)), "nrrd"),
    "ultrasound": ((40, 40), Geometry(), "png"),
    "mri": ((3, 40, 40), Geometry((2.0, 1.0, 1.0), (5.0, -8.0, 2.0), (-1, 0, 0, 0, -1, 0, 0, 0, 1)), "nrrd"),
}


def write_study(folder, kind="gamma", views=VIEWS, results="results", **cells):
    shape, geometry, suffix = GRIDS[kind]

    def write(name, boxes):
        mask = np.zeros(shape, np.uint8)
        for box in boxes:
            mask[box] = 255
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("png"):
            Image.fromarray(mask).save(folder / name)
        else:
            write_nrrd(folder / name, mask, geometry)
        return name

    cases, rows, outlines = [], [], []
    for name, (lesions, marks) in views.items():
        case = {"patient": name[:2], "image": write(f"{name}.{suffix}", lesions)}
        cases.append(case | {"mask": write(f"{name}-mask.{suffix}", lesions) if lesions else ""})
        rows.append({"source": f"{folder.name}/{case['image']}", "patient": name[:2], "status": "ok"} | cells)
        for rank, (box, score) in enumerate(marks, 1):
            write(f"{results}/{name}-{rank}.nrrd", [box])
            outlines.append(rows[-1] | {"rank": rank, "mask": f"{name}-{rank}.nrrd", "score": score})
    write_table(folder / "cases.csv", cases)
    write_table(folder / results / "views.csv", rows)
    write_table(folder / results / "lesions.csv", outlines, ["source", "rank", "mask", "score"])
    return folder / results, folder / "cases.csv"


def changed(path, change):
    write_table(path, [changed for row in read_table(path).rows() if (changed := change(row))])


@pytest.mark.parametrize("kind", GRIDS)
def test_the_figures_are_those_counted_by_hand(tmp_path, kind, bsgi_command):
    results, cases = write_study(tmp_path, kind)
    said = bsgi_command("evaluate", results, "--truth", cases, "--out", tmp_path / "out").output
    found = read_json(tmp_path / "out" / "metrics.json")["_lesions"]
    assert "found 2 of 4 lesions" in said
    assert (found["sensitivity"], found["false_marks_per_view"]) == (0.5, 0.5)
    assert (found["dice"], found["dice_of_found"]) == approx(((1 + 2 / 3) / 4, (1 + 2 / 3) / 2))
    curve = [(row["false_marks_per_view"], row["sensitivity"]) for row in found["froc"]]
    assert curve == [(0, 0.25), (0.25, 0.25), (0.25, 0.5), (0.5, 0.5)]
    sizes = {"no pixel size": 4} if kind == "ultrasound" else {"up to 10 mm": 2, "10 to 20 mm": 2}
    if kind != "mri":
        assert {row["size"]: row["lesions"] for row in found["by_size"]} == sizes
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Missed lesions: 2" in page and page.count("<image href") == 2


def test_two_models_are_compared(tmp_path):
    first, cases = write_study(tmp_path)
    perfect = {name: (lesions, [(box, 1) for box in lesions]) for name, (lesions, _) in VIEWS.items()}
    second, _ = write_study(tmp_path, views=perfect, results="better")
    other = bsgi.evaluate([first, second], truth=cases, out=tmp_path / "out")["_lesions"]["comparisons"]["better"]
    assert (
        other["dice"] == 1 and other["sensitivity_ci95"][0] < 0.5 and other["froc_at"][0]["sensitivity_ci95"][0] < 0.5
    )
    assert [other["difference"][name]["difference"] for name in ("sensitivity", "false_marks_per_view")] == [-0.5, 0.5]


def test_an_image_is_never_taken_for_its_namesake_in_another_folder(tmp_path):
    results, cases = write_study(tmp_path / "old")
    changed(cases, lambda row: row["patient"] != "p1" and row)
    moved = shutil.move(tmp_path / "old", tmp_path / "new")
    found = bsgi.evaluate(moved / results.name, truth=moved / cases.name)["_lesions"]
    assert (found["views"], found["found"], found["false_marks"], found["left_out"]["not_in_truth"]) == (3, 0, 1, 1)


def test_a_renamed_image_is_known_by_its_patient_side_and_view(tmp_path):
    results, cases = write_study(tmp_path, side="L", view="CC")
    changed(cases, lambda row: row | {"image": f"other/{row['patient']}.dcm", "side": "left", "view": "CC"})
    assert bsgi.evaluate(results, truth=cases, out=tmp_path / "out")["_lesions"]["found"] == 2


def test_a_refused_view_misses_its_lesions_and_a_lesion_with_no_mask_is_no_normal_view(tmp_path):
    results, cases = write_study(tmp_path, outline="corrected")
    changed(results / "views.csv", lambda row: row | {"status": "refused"} if row["patient"] == "p3" else row)
    changed(cases, lambda row: row | ({"mask": "", "label": "benign"} if row["patient"] == "p2" else {"label": ""}))
    found = bsgi.evaluate(results, truth=cases, out=tmp_path / "out")["_lesions"]
    assert (found["sensitivity"], found["false_marks_per_view"]) == approx((2 / 3, 1 / 2))
    assert found["left_out"]["no_true_outline"] == 1 and "not automatic" in found["caveats"][1]
    assert "<image href" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_box_is_found_but_has_no_dice(tmp_path):
    results, cases = write_study(tmp_path)
    write_table(cases, [{"image": "p1/IM1.nrrd", "box": box} for box in ("4 4 11 11", "36 2 39 5")])
    found = bsgi.evaluate(results, truth=cases)["_lesions"]
    assert (found["sensitivity"], found["dice"], found["false_marks"]) == (0.5, None, 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"image": "p1/IM1.nrrd"}], "no column 'mask'"),
        ([{"image": "", "mask": "a.png"}], "names no image"),
        ([{"image": "other.nrrd", "mask": ""}], "No image of"),
        ([{"image": "p1/IM1.nrrd", "mask": "", "label": 1}], "none of its outlined or normal images"),
        ([{"image": "p1/IM1.nrrd", "mask": "gone.nrrd"}], "row 2.*gone.nrrd does not exist"),
        ([{"image": "p1/IM1.nrrd", "box": "1 1 50 50"}], "does not lie in its image"),
    ],
)
def test_a_truth_that_cannot_be_used_is_refused(tmp_path, rows, message):
    results, cases = write_study(tmp_path)
    write_table(cases, rows)
    with pytest.raises(InputError, match=message):
        bsgi.evaluate(results, truth=cases)


def test_results_that_cannot_be_used_are_refused(tmp_path):
    results, cases = write_study(tmp_path, views={"p3/IM1": VIEWS["p3/IM1"]})
    assert bsgi.evaluate(results, truth=cases, out=tmp_path / "out")["_lesions"]["dice"] == 0
    write_json(results / "run.json", {"settings": {"analysis": {"steps": ["detect"]}}})
    for given_results, message in (
        (results, "holds no outlines"),
        (tmp_path, "no views.csv"),
        ([results] * 2, "twice"),
    ):
        with pytest.raises(InputError, match=message):
            bsgi.evaluate(given_results, truth=cases)


def test_one_command_takes_real_results_to_pathology_and_true_outlines(tmp_path):
    cases = bsgi.simulate(tmp_path / "cohort", patients=4, seed=1, jobs=1)
    bsgi.analyze(tmp_path / "cohort" / "images", tmp_path / "results", steps=["detect", "segment"], jobs=1)
    cancers = [{name: row[name] for name in ("patient", "side", "label")} for row in read_table(cases).rows()]
    write_table(tmp_path / "cancers.csv", [row for row in cancers if row["label"] == "1"])
    options = {"labels": tmp_path / "cancers.csv", "truth": cases}
    with pytest.raises(InputError, match="--unlisted negative"):
        bsgi.evaluate(tmp_path / "results", **options)
    found = bsgi.evaluate(tmp_path / "results", unlisted="negative", **options)
    assert found["score"]["rows"] == 8 and found["_lesions"]["views"] == 16
    assert found["_lesions"]["lesions"] == len(read_table(tmp_path / "cohort" / "truth.csv"))
    assert found["_lesions"]["sensitivity"] > 0.5
    both = [tmp_path / "results", shutil.copytree(tmp_path / "results", tmp_path / "copy")]
    assert bsgi.evaluate(both, labels=cases)["score"]["comparisons"]["score of copy"]["difference"] == 0
    for sources, message in (
        ([cases, cases], "Only results folders"),
        (both * 3, "from 1 to 5"),
        (cases.parent, "no views"),
    ):
        with pytest.raises(InputError, match=message):
            bsgi.evaluate(sources, labels=cases)


def test_a_mask_is_read_as_itk_reads_it_and_refused_if_damaged(tmp_path):
    mask, path = np.random.default_rng(0).integers(3, size=(7, 9), dtype=np.uint8), tmp_path / "mask.nrrd"
    write_nrrd(path, mask, Geometry((1.5, 2.25), (-3.0, 4.5, 1.0)))
    voxels, geometry = from_sitk(sitk.ReadImage(path))
    image = read_image(path)
    assert np.array_equal(image.pixels, voxels[0])
    assert image.geometry == Geometry(geometry.spacing_mm[1:], geometry.origin_mm, geometry.direction)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


@given(st.lists(st.integers(-1, 6), min_size=1, max_size=12), st.lists(st.integers(0, 6), max_size=12))
def test_sensitivity_at_a_rate_is_that_of_the_lowest_cut_within_it(lesions, false):
    scores, marks = np.where(np.array(lesions) < 0, -np.inf, lesions), np.array(false, float)
    found = Detections(
        np.arange(len(scores)) % 4, scores, np.zeros(len(scores)), np.arange(len(marks)) % 4, marks, np.full(4, 2)
    )
    for rate, row in zip(FALSE_MARK_RATES, froc_summaries([found], 100)[0]["froc_at"], strict=True):
        assert row["sensitivity"] == max(np.mean(scores >= cut) for cut in range(8) if sum(marks >= cut) <= 8 * rate)


def test_marks_in_one_patient_say_less_than_marks_in_many():
    none, views = np.array([], int), np.full(50, 4)
    spread, gathered = (
        false_mark_rate(Detections(none, none, none, patients, np.ones(10), views))["false_marks_per_view_ci95"]
        for patients in (np.arange(10), np.zeros(10, int))
    )
    assert spread == approx((4.795 / 200, 18.39 / 200), rel=1e-3)  # Garwood's interval for a count of 10
    assert gathered[1] > 2 * spread[1]
