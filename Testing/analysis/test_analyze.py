"""`bsgi analyze`, `bsgi demo` and `bsgi.analyze`, as a user meets them."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image

import bsgi
from bsgi.analysis import Settings, analyze_study, score_study
from bsgi.analysis.demo import write_demo_study
from bsgi.errors import InputError
from bsgi.features import is_feature, lesions_of
from bsgi.models import read_card, save_model
from bsgi.models.card import SIMULATED_CAVEAT, model_folder, read_arrays
from bsgi.models.detection import Occlusion
from bsgi.reading import Geometry, read_mask, read_view, write_nrrd
from bsgi.segmentation import COLUMN_HELP
from bsgi.tables import read_table
from builders.cohort_studies import TABLES, rows_of, write_rows


@pytest.fixture(scope="module")
def demo(tmp_path_factory, bsgi_command):
    out = tmp_path_factory.mktemp("demo") / "Données 乳腺" / "case 1"
    result = bsgi_command("demo", "--out", out)
    assert result.exit_code == 0, result.output
    assert SIMULATED_CAVEAT in result.output
    return out


@pytest.fixture(scope="module")
def lesion_file(demo):
    return demo / "images" / "L-CC.dcm"


def pixels_of(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))[0]


def test_the_demo_writes_every_table_with_its_columns(demo):
    views, projections, breasts, lesions = (rows_of(demo / name) for name in TABLES)
    assert list(views[0])[:7] == ["source", "status", "reason", "patient", "side", "view", "score"]
    assert [(row["status"], row["side"], row["view"]) for row in views] == [
        ("ok", side, view) for side in "RL" for view in ("CC", "MLO")
    ]
    assert [row["projection"] for row in projections] == ["top", "bottom", "mean", "geometric_mean"] * 4
    assert [row["side"] for row in breasts] == ["R", "L"]
    assert float(breasts[1]["score"]) > float(breasts[0]["score"])
    assert list(lesions[0])[:5] == ["source", "rank", "mask", "lesion_id", "score"]
    assert {"area_mm2", "tbr_mean", "glcm_contrast", "paired_source"} <= set(lesions[0])
    for row in (*views, *projections, *breasts, *lesions):
        assert SIMULATED_CAVEAT in row["caveat"]
        assert "research use" in row["caveat"]


def test_the_run_is_recorded(demo):
    run = json.loads((demo / "run.json").read_text("utf-8"))
    assert run["finished"]
    assert run["settings"]["model_checksum"] == run["model"]["checksum"] == read_card("default").checksum
    assert {"bsgi", "numpy", "onnxruntime"} <= set(run["analysed_with"][0])
    assert Settings.load(demo / "run.json") == Settings()


def test_the_report_stands_alone_and_says_what_the_scores_are(demo):
    page = (demo / "report.html").read_text("utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert page.count("data:image/png") >= 16 + 8
    assert page.count(SIMULATED_CAVEAT) == 1
    assert read_card("default").training["description"].split()[0] in page
    for row in (*rows_of(demo / "breasts.csv"), *rows_of(demo / "projections.csv")):
        assert f"{float(row['score']):.2f}" in page


def test_memory_python_and_the_command_give_equal_numbers(demo):
    rows = rows_of(demo / "views.csv")
    views = [bsgi.read_view(row["source"]) for row in rows]
    updates = []
    scores, *heatmaps = analyze_study(views, progress=updates.append)
    assert [each.score for each in scores.views] == [float(row["score"]) for row in rows]
    assert [each["score"] for each in scores.breasts] == [float(row["score"]) for row in rows_of(demo / "breasts.csv")]
    assert [update.stage for update in updates] == ["Scoring"] + ["Heatmaps"] * 4
    maps = [values for each in heatmaps for values in each.maps.values()]
    for values, row in zip(maps, rows_of(demo / "projections.csv"), strict=True):
        np.testing.assert_array_equal(pixels_of(demo / row["heatmap"]), values)
    mask = bsgi.segment(views[2], detection=scores.views[2].detection).masks[0]
    lesion = next(row for row in rows_of(demo / "lesions.csv") if row["source"] == rows[2]["source"])
    np.testing.assert_array_equal(pixels_of(demo / lesion["mask"]), mask)
    features = bsgi.extract_features(views[2].projections()["mean"], mask, views[2].geometry.spacing_mm)
    assert float(lesion["glcm_contrast"]) == pytest.approx(features["glcm_contrast"])


def test_views_in_memory_are_inputs_too(demo, tmp_path):
    rows = rows_of(demo / "views.csv")
    views = [bsgi.read_view(row["source"]) for row in rows]
    summary = bsgi.analyze(views, tmp_path / "out")
    assert (summary.counts, summary.problems) == ({"ok": 4}, [])
    assert rows_of(tmp_path / "out" / "views.csv") == rows
    with pytest.raises(InputError, match="different inputs"):
        bsgi.analyze([replace(views[0], side="L"), *views[1:]], tmp_path / "out")
    with pytest.raises(InputError, match="same `source`"):
        bsgi.analyze([views[0], replace(views[1], source=views[0].source)], tmp_path / "other")


def test_maps_and_masks_lie_on_the_source_grid(tmp_path):
    rows, columns = np.indices((48, 80))
    breast = 40.0 * ((rows / 44) ** 2 + ((columns - 40) / 38) ** 2 < 1)
    spot = 90 * np.exp(-(((rows - 12) * 3) ** 2 + ((columns - 16) * 2) ** 2) / 70)
    counts = np.random.default_rng(0).poisson(breast + spot).astype(np.uint16)
    write_nrrd(tmp_path / "view.nrrd", counts, Geometry((3.0, 2.0), (10.0, -20.0, 5.0)))
    out = bsgi.analyze(tmp_path / "view.nrrd", tmp_path / "out", allow_unsuitable=True).out
    (projection,), lesion = rows_of(out / "projections.csv"), rows_of(out / "lesions.csv")[0]
    source = sitk.ReadImage(tmp_path / "view.nrrd")
    for name in (projection["heatmap"], lesion["mask"]):
        image = sitk.ReadImage(out / name)
        for aspect in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
            assert getattr(image, aspect)() == getattr(source, aspect)()
    assert pixels_of(out / lesion["mask"])[12, 16]
    assert np.hypot(int(projection["peak_row"]) - 12, int(projection["peak_column"]) - 16) <= 3
    assert rows_of(out / "breasts.csv") == []
    assert "side unknown" in rows_of(out / "views.csv")[0]["flags"]


def test_steps_without_a_network_load_none(demo, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('this one is broken')")
    command, out = [sys.executable, "-m", "bsgi", "analyze", demo / "images", "--out"], tmp_path / "out"
    subprocess.run([*command, out, "--steps", "features", "--method", "thesis"], cwd=tmp_path, check=True)
    assert [row["score"] for row in rows_of(out / "views.csv")] == [""] * 4
    assert rows_of(out / "projections.csv") == []
    assert rows_of(out / "lesions.csv")[0]["glcm_contrast"]


def test_only_the_steps_asked_for_are_run(lesion_file, tmp_path):
    bsgi.analyze(lesion_file, tmp_path, steps=["detect"])
    assert rows_of(tmp_path / "views.csv")[0]["score"]
    assert rows_of(tmp_path / "lesions.csv") == []
    assert not list(tmp_path.rglob("*.nrrd"))


def test_occlusion_can_be_asked_of_any_model_with_its_own_window(lesion_file, tmp_path, bsgi_command):
    options = ["--steps", "heatmap", "--window", 24, "--stride", 24, "--fill", 0.5]
    assert bsgi_command("analyze", lesion_file, "--out", tmp_path, *options).exit_code == 0
    view, model = bsgi.read_view(lesion_file), bsgi.load_model()
    expected = model.heatmaps(view, model.detect([view])[0], Occlusion(24, 24, 0.5))
    for row in rows_of(tmp_path / "projections.csv"):
        assert "drop in score" in row["heatmap_meaning"]
        np.testing.assert_allclose(pixels_of(tmp_path / row["heatmap"]), expected[row["projection"]], atol=1e-7)


def test_saved_settings_are_accepted_and_options_overrule_them(lesion_file, tmp_path, bsgi_command):
    saved = Settings(steps=("segment",), outline={"level": 0.7}, projection="top")
    saved.save(tmp_path / "settings.json")
    areas = []
    for out, options in ((tmp_path / "a", []), (tmp_path / "b", ["--level", 0.3])):
        bsgi_command("analyze", lesion_file, "--out", out, "--settings", tmp_path / "settings.json", *options)
        lesion = rows_of(out / "lesions.csv")[0]
        assert lesion["projection"] == "top"
        areas.append(int(lesion["area_pixels"]))
    assert areas[0] < areas[1]
    assert Settings.load(tmp_path / "a" / "run.json") == saved


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("not json", "damaged"),
        ('{"format_version": 99, "analysis": {}}', "Update BSGI"),
        ('{"format_version": 1, "analysis": {"modle": "thesis"}}', "no setting 'modle'"),
        ('{"format_version": 1, "analysis": {"allow_unsuitable": "no"}}', "bool"),
        ('{"format_version": 1, "analysis": {"occlusion": {"size": 3}}}', "size"),
    ],
)
def test_bad_saved_settings_are_named(tmp_path, text, cause):
    (tmp_path / "settings.json").write_text(text)
    with pytest.raises(InputError, match=f"settings.json.*{cause}"):
        Settings.load(tmp_path / "settings.json")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--steps", "detect,guess"], "Choose from"),
        (["--model", "nobody"], "neither a shipped model"),
        (["--stride", 5], "stride"),
        (["--level", 7], "level"),
        (["--projection", "side"], "no projection"),
        (["--preset", "nothing"], "nothing"),
        (["--device", "abacus"], "abacus"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_leaves_nothing(lesion_file, tmp_path, bsgi_command, options, cause):
    result = bsgi_command("analyze", lesion_file, "--out", tmp_path / "out", *options)
    assert (result.exit_code, cause in result.output) == (2, True), result.output
    assert not (tmp_path / "out").exists()


def test_no_images_or_a_truncated_model_cannot_start(lesion_file, tmp_path, bsgi_command):
    model = shutil.copytree(model_folder("default"), tmp_path / "model")
    (model / "weights.safetensors").write_bytes(b"short")
    (tmp_path / "empty").mkdir()
    for arguments, cause in (
        ([tmp_path / "missing"], "No such file"),
        ([tmp_path / "empty"], "no image"),
        ([lesion_file, "--model", model], "checksum"),
    ):
        result = bsgi_command("analyze", *arguments, "--out", tmp_path / "out")
        assert (result.exit_code, cause in result.output) == (2, True), result.output
    assert not (tmp_path / "out").exists()


def test_a_model_for_another_job_scores_nothing(lesion_file, tmp_path):
    for task in ("classifier", "mri"):
        save_model(tmp_path / task, replace(read_card("default"), task=task), {})
    with pytest.raises(InputError, match="Use bsgi predict"):
        bsgi.analyze(lesion_file, tmp_path / "out", model=tmp_path / "classifier")
    (problem,) = bsgi.analyze(lesion_file, tmp_path / "out", model=tmp_path / "mri").problems
    assert (problem["status"], "not for planar" in problem["reason"]) == ("unsuitable", True)


def test_a_model_that_is_replaced_during_a_run_is_not_used(lesion_file, tmp_path):
    card = replace(read_card("default"), name="mine")
    arrays = read_arrays("default", card)
    save_model(tmp_path / "model", card, arrays)
    swap = lambda update: save_model(tmp_path / "model", replace(card, name="newer"), arrays)  # noqa: E731
    (problem,) = bsgi.analyze(lesion_file, tmp_path / "out", model=tmp_path / "model", progress=swap).problems
    assert "no longer the one" in problem["reason"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_runtime_that_will_not_load_stops_the_run_which_then_resumes(lesion_file, tmp_path, bsgi_command, jobs):
    (tmp_path / "onnxruntime.py").write_text("raise OSError('shm.dll was not found')")
    arguments = ["analyze", lesion_file, "--out", tmp_path / "out", "--jobs", str(jobs)]
    broken = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    stopped = subprocess.run([sys.executable, "-m", "bsgi", *arguments], env=broken, capture_output=True, text=True)
    assert (stopped.returncode, "shm.dll" in stopped.stderr, "Traceback" in stopped.stderr) == (2, True, False)
    assert bsgi_command(*arguments).exit_code == 0


def test_the_manual_names_every_column(demo):
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text("utf-8")
    for table in TABLES:
        names = {re.sub("_ci95_(low|high)$", "", name) for name in rows_of(demo / table)[0]}
        assert not [name for name in names if not (f"`{name}`" in manual or name in COLUMN_HELP or is_feature(name))]


def test_bad_files_are_listed_and_the_rest_goes_on(tmp_path, bsgi_command):
    files = write_demo_study(tmp_path / "in")
    files[0].write_bytes(files[0].read_bytes()[:5000])
    (tmp_path / "in" / "noise").write_bytes(b"not an image")
    result = bsgi_command("analyze", tmp_path / "in", tmp_path / "gone.dcm", "--out", tmp_path / "out")
    assert result.exit_code == 1
    rows = rows_of(tmp_path / "out" / "views.csv")
    assert sorted(row["status"] for row in rows) == ["ok"] * 3 + ["refused"] * 3
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    for row in (row for row in rows if row["status"] == "refused"):
        assert (bool(row["reason"]), row["score"]) == (True, "")
        assert row["source"] in result.output
        assert row["source"] in page
    assert "data:image/png" in page  # it is still the one study's own report
    assert "a view could not be read" in rows_of(tmp_path / "out" / "breasts.csv")[0]["flags"]


def test_what_the_model_cannot_judge_has_no_score_unless_asked(lesion_file, tmp_path, bsgi_command):
    view, folder = bsgi.read_view(lesion_file), tmp_path / "in"
    write_nrrd(folder / "inverted.nrrd", view.heads[0].max() - view.heads[0], view.geometry)
    write_nrrd(folder / "blank.nrrd", 0 * view.heads[0], view.geometry)
    assert bsgi_command("analyze", folder, "--out", tmp_path / "out").exit_code == 1
    for row in rows_of(tmp_path / "out" / "views.csv"):
        assert (row["status"], row["score"], bool(row["reason"])) == ("unsuitable", "", True)
    assert rows_of(tmp_path / "out" / "projections.csv") == rows_of(tmp_path / "out" / "lesions.csv") == []
    table = write_rows(tmp_path / "cases.csv", [{"image": "in/inverted.nrrd", "patient": "a", "side": "L"}])
    assert bsgi_command("analyze", table, "--out", tmp_path / "forced", "--allow-unsuitable").exit_code == 0
    for name in ("views.csv", "breasts.csv"):
        (row,) = rows_of(tmp_path / "forced" / name)
        assert row["score"]
        assert row["flags"].startswith("unsuitable")


def test_no_real_gamma_image_of_something_else_is_scored(shared_data, tmp_path):
    summary = bsgi.analyze(sorted((shared_data / "nm_dicom").glob("*.dcm")), tmp_path, jobs=1)
    assert set(summary.counts) == {"unsuitable", "refused"}
    rows = rows_of(tmp_path / "views.csv")
    assert len(rows) == 18
    assert all(row["reason"] and not row["score"] for row in rows)


def test_identifiers_stay_text_and_a_table_corrects_the_side(demo, tmp_path):
    names = ["007", "1e3", "=1+1", "<script>alert(1)</script>/../CON"]
    images = sorted((demo / "images").iterdir())
    cases = [{"image": image, "patient": name, "side": "L"} for image, name in zip(images, names, strict=True)]
    out = bsgi.analyze(write_rows(tmp_path / "cases.csv", cases), tmp_path / "out", steps="detect").out
    for name in ("views.csv", "breasts.csv"):
        assert [(row["patient"], row["side"]) for row in read_table(out / name).rows()] == [(n, "L") for n in names]
        assert rows_of(out / name)[2]["patient"] == "'=1+1"
    pages = [page.read_text("utf-8") for page in out.rglob("report.html")]
    assert len(pages) == 5
    assert not any("<script>alert" in page for page in pages)
    assert sum("&lt;script&gt;alert" in page for page in pages) == 2


def test_the_cohort_page_links_to_each_report_and_thumbnail(demo, tmp_path):
    for number, path in enumerate(sorted((demo / "images").iterdir())[:2]):
        counts = bsgi.read_view(path).heads[0]
        Image.fromarray(counts.astype(np.uint16)).save(tmp_path / f"{number}.png")
    out = bsgi.analyze(tmp_path, tmp_path / "out", allow_unsuitable=True).out
    rows, page = rows_of(out / "views.csv"), (out / "report.html").read_text("utf-8")
    assert len({row["report"] for row in rows}) == 2  # blank IDs are two patients
    for name in (row[column] for row in rows for column in ("report", "thumbnail")):
        assert f'"{name}"' in page
        assert (out / name).is_file()
    assert SIMULATED_CAVEAT in page
    assert bsgi.analyze(tmp_path, tmp_path / "out", allow_unsuitable=True).counts == {"ok": 2}  # results are no inputs


def test_no_name_birth_date_or_private_tag_reaches_the_results(lesion_file, tmp_path):
    dataset = pydicom.dcmread(lesion_file)
    dataset.PatientName, dataset.PatientBirthDate = "Secretname^Ann", "19570314"
    dataset.private_block(0x0009, "VENDOR", create=True).add_new(0x40, "PN", "Secretname^Ann")
    dataset.save_as(tmp_path / "view.dcm")
    out = bsgi.analyze(tmp_path / "view.dcm", tmp_path / "out").out
    everything = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert dataset.PatientID.encode() in everything
    assert not re.search(rb"Secretname|1957-?03-?14", everything)


def test_the_change_since_a_patients_earlier_study_is_measured(lesion_file, tmp_path):
    then = replace(bsgi.read_view(lesion_file), source="then")
    heads = tuple(np.random.default_rng(1).binomial(head.astype(int), 0.9).astype(np.float32) for head in then.heads)
    now = replace(then, heads=heads, source="now", study="later", acquired=then.acquired.replace(month=2))
    other = replace(then, heads=heads[:1], source="other", patient="someone else")
    out = bsgi.analyze([now, other, then], tmp_path, steps="segment").out
    first = {row["source"]: row for row in rows_of(out / "lesions.csv") if row["rank"] == "1"}
    assert [first["now"][name] for name in ("change", "prior_source", "days_since_prior")] == [
        "seen before",
        "then",
        "31",
    ]
    assert first["then"]["change"] == first["other"]["change"] == ""
    assert "within noise" in (out / "report.html").read_text("utf-8")


def test_a_view_that_breaks_the_network_fails_alone(demo, monkeypatch):
    views = [bsgi.read_view(path) for path in sorted((demo / "images").iterdir())]
    detector = type(bsgi.load_model())
    detect = detector.detect
    monkeypatch.setattr(detector, "detect", lambda self, some: detect(self, some) if some[0] is not views[0] else 1 / 0)
    scores = score_study(views)
    assert [each.status for each in scores.views] == ["failed", "ok", "ok", "ok"]
    assert scores.breasts[1]["flags"] == ["1 of 2 views not scored"]


def test_a_view_that_breaks_the_features_fails_alone(demo, tmp_path, monkeypatch):
    expected = rows_of(demo / "lesions.csv")
    broken = read_view(demo / "images" / "L-CC.dcm").projection(expected[0]["projection"])
    monkeypatch.setattr(
        "bsgi.detection.steps.lesions_of",
        lambda image, *rest, **known: 1 / 0 if np.array_equal(image, broken) else lesions_of(image, *rest, **known),
    )
    out = bsgi.analyze(demo / "images", tmp_path).out
    assert [(row["side"], row["view"]) for row in rows_of(out / "views.csv") if row["status"] != "ok"] == [("L", "CC")]
    assert rows_of(out / "lesions.csv")[-1]["glcm_contrast"] == expected[-1]["glcm_contrast"] != ""


def test_a_breast_that_may_mix_two_visits_is_flagged(lesion_file):
    view = read_view(lesion_file)
    for study, flagged in ((view.study, False), ("", True)):
        (breast,) = score_study([replace(view, study=study, date="") for _ in range(2)]).breasts
        assert ("different visits" in " ".join(breast["flags"])) == flagged


def test_undated_repeats_that_disagree_give_the_breast_no_score(demo):
    views = [replace(read_view(demo / "images" / f"{side}-CC.dcm"), study="", date="", side="L") for side in "LR"]
    scores = score_study(views)
    assert scores.views[0].band != scores.views[1].band
    assert (scores.breasts[0]["score"], scores.breasts[0]["flag_codes"][0]) == (None, "view_repeated")


def test_outlines_are_written_as_dicom_seg_without_identity(demo, tmp_path, bsgi_command):
    result = bsgi_command("analyze", demo / "images", "--out", tmp_path, "--steps", "segment", "--dicom-seg")
    assert result.exit_code == 0, result.output
    lesions = read_table(tmp_path / "lesions.csv")
    masks = [tmp_path / name for name in lesions.texts("mask")]
    assert len(list(tmp_path.rglob("outlines.dcm"))) == len(set(lesions.texts("source"))) > 0
    stem = masks[0].name.partition("-lesion-")[0]
    path, view = masks[0].parent / f"{stem}-dicom" / "outlines.dcm", read_view(lesions.texts("source")[0])
    expected = np.any([read_mask(mask, view) for mask in masks if mask.name.startswith(stem)], axis=0)
    assert np.array_equal(read_mask(path, view), expected)
    seg = pydicom.dcmread(path)
    assert not seg.PatientID and not seg.PatientName and seg.SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC"


def test_output_in_a_windows_code_page_survives_any_folder_name(lesion_file, tmp_path):
    (tmp_path / "Łódź").mkdir()
    shutil.copy(lesion_file, tmp_path / "Łódź")
    command = [sys.executable, "-m", "bsgi", "inspect", tmp_path / "Łódź"]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (result.returncode, b"1 read" in result.stdout) == (0, True)
