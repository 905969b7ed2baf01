"""Training, resuming and using a model, on a few simulated exams. How well it learns is measured in benchmarks."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import ndimage

import bsgi
from bsgi.core.flags import has_flag
from bsgi.errors import BSGIError, InputError, UnsuitableError
from bsgi.learning.examples import Dataset
from bsgi.learning.recipe import TrainingRun
from bsgi.models.card import read_arrays, read_card
from bsgi.mri.learning import fitting
from bsgi.mri.learning.fitting import fit_run
from bsgi.mri.learning.framing import find_frame
from bsgi.mri.learning.network import BreastResNet
from bsgi.mri.learning.preparation import CROPPED
from bsgi.mri.learning.recipes import MRISettings
from bsgi.mri.learning.training import MRIRecipe, train_mri
from bsgi.mri.loading import Phases
from bsgi.mri.model import ExamInput, MRIModel
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import read_image, write_nrrd
from bsgi.reading.dce.grids import moved
from bsgi.reading.dce.phases import ROLES
from bsgi.reading.dce.volume_files import SIMULATED_KEY
from bsgi.tables import read_table
from builders.mr_dicom import reoriented
from builders.training import loaded

HEADER = "image,patient,left_malignant,right_malignant"
COARSE = (26, 34, 56)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Eight patients with a cancer on alternate sides, and one whose folder is not there."""
    folder, rows = tmp_path_factory.mktemp("cases"), [HEADER, "lost,lost,0,0"]
    for index in range(8):
        phases = simulate_exam(5, index, COARSE, {"LR"[index % 2]: "malignant", "RL"[index % 2]: ""}).phases
        for role, volume in zip(("pre", "post1", "post2"), phases.volumes, strict=True):
            write_nrrd(folder / f"e{index}" / f"{role}.nrrd", volume, phases.geometry, {SIMULATED_KEY: "1"})
        rows.append(f"e{index},P{index},{1 - index % 2},{index % 2}")
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder / "cases.csv"


def arguments(cases):
    options = "--runs 3 --ensemble 2 --epochs 1 --test-augmentations 2 --device cpu"
    return "train", "mri", cases, "--out", cases.parent / "model", "--cache", cases.parent / "cache", *options.split()


@pytest.fixture(scope="module")
def folder(cases, bsgi_command):
    result = bsgi_command(*arguments(cases))
    assert result.exit_code == 1, result.output
    assert "Left out: Row 2" in result.output
    return cases.parent / "model"


@pytest.fixture(scope="module")
def model(folder):
    return bsgi.load_model(folder)


@pytest.fixture(scope="module")
def data(cases, folder):
    found = loaded(MRIRecipe(MRISettings(cache=cases.parent / "cache")), cases)
    return Dataset("label", found.examples, found.rows.labels("label"), found.groups)


def test_the_best_runs_make_the_model(folder, model):
    metrics = json.loads((folder / "metrics.json").read_text())["label"]
    assert {"auroc", "auroc_ci95"} <= metrics.keys()
    assert [run["in_ensemble"] for run in metrics["runs"]] == [True, True, False]
    assert len({run["rate"] for run in metrics["runs"]}) == 3
    assert len(model.ensemble.members) == 2
    assert "simulated images" in (folder / "report.html").read_text(encoding="utf-8")
    assert not (folder / ".work").exists()


def test_the_model_holds_its_networks_and_nothing_of_an_exam(folder, model):
    arrays = load_file(folder / "share/weights.safetensors")
    assert arrays.pop("seen").shape == (8,)
    assert {key.partition("/")[2]: each.shape for key, each in arrays.items()} == {
        name: each.shape for name, each in BreastResNet(model.ensemble.design).state_dict().items()
    }
    assert not re.search(r'"(P\d|e\d)"|cases', (folder / "share/model.json").read_text())


def test_a_breast_that_the_network_saw_only_in_part_is_not_called_negative(model):
    assert [model.category(0, flags) for flags in ((), (CROPPED,))] == ["negative", "cannot tell"]
    assert model.category(1, (CROPPED,)) == "positive"


def test_a_row_about_the_breast_that_was_not_imaged_gets_no_score(model, left_cancer):
    phases = left_cancer.phases
    half = replace(phases, **{name: getattr(phases, name)[..., : phases.pre.shape[2] // 2] for name in ROLES}, side="R")
    with pytest.raises(InputError, match="shows only the other breast"):
        model.answer(ExamInput(half, find_frame(half), "L"))


def test_a_finished_training_is_kept(cases, folder, model, bsgi_command, monkeypatch):
    monkeypatch.setattr(fitting, "fit_run", None)
    assert model.card.checksum == bsgi.load_model(folder).card.checksum
    assert "AUROC" in bsgi_command(*arguments(cases)).output
    assert "different seed" in bsgi_command(*arguments(cases), "--seed", 1).output


def test_a_model_is_not_passed_off_as_trained_on_changed_exams(cases, folder, tmp_path, bsgi_command):
    shutil.copytree(cases.parent, tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy/e3")
    assert "different images" in bsgi_command(*arguments(tmp_path / "copy/cases.csv")).output


@pytest.mark.parametrize("precision", ["full", "mixed"])
def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path, precision):
    given = (data.take([0, 1]), data.take([2, 3]), MRISettings(epochs=2, batch=1, precision=precision, device="cpu"))
    seen = []

    def stop_in_the_second_epoch(update):
        seen.append(update.done)
        if seen == [1, 2]:
            raise KeyboardInterrupt

    whole, broken = TrainingRun(tmp_path / "a"), TrainingRun(tmp_path / "b", progress=stop_in_the_second_epoch)
    with pytest.raises(KeyboardInterrupt):
        fit_run(*given, broken, 0)
    assert fit_run(*given, broken, 0) == fit_run(*given, whole, 0)
    assert seen == [1, 2, 2]
    torch.testing.assert_close(
        *(load_file(run.scratch / "run-0.safetensors") for run in (whole, broken)), rtol=0, atol=0
    )


def test_a_run_that_diverges_says_so(data, tmp_path):
    first = data.examples[0]
    np.save(tmp_path / "nan.npy", np.load(first.data.exam.path) * np.nan)
    spoilt = replace(first, data=first.data._replace(exam=replace(first.data.exam, path=str(tmp_path / "nan.npy"))))
    with pytest.raises(BSGIError, match="diverged"):
        fit_run(replace(data.take([0]), examples=[spoilt]), data, MRISettings(epochs=1), TrainingRun(tmp_path), 0)


def test_a_network_with_one_answer_is_not_saved(cases, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_breast_scores", lambda _, part, *__: np.full(len(part), 0.3))
    with pytest.raises(BSGIError, match="same score"):
        train_mri(cases, tmp_path, MRISettings(epochs=1), cache=cases.parent / "cache")
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("e0,A,1,0\ne0,B,1,0", "each class needs 7.*kept in the same fold"),
        ("e0,,1,0", "Splits are by patient"),
        ("e0,A,,", "no row can be used"),
    ],
)
def test_tables_that_cannot_give_an_honest_test_are_refused(cases, folder, tmp_path, rows, message):
    (table := cases.with_name("bad.csv")).write_text(f"{HEADER}\n{rows}")
    with pytest.raises(InputError, match=message):
        train_mri(table, tmp_path, cache=cases.parent / "cache")


def test_the_full_network_is_not_trained_on_a_cpu_by_accident(cases, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="no GPU was found"):
        train_mri(cases, tmp_path, MRISettings("witowski"))


def test_a_mirrored_patient_has_her_scores_swapped_and_mirrored_storage_changes_nothing(model):
    phases = simulate_exam(3, 0, COARSE, {"L": "malignant", "R": ""}).phases
    scores = model.score(phases).scores
    stored_mirrored = reoriented(phases, (0, 1, 2), (2,))[0]
    assert abs(scores["L"] - scores["R"]) > 1e-3
    assert model.score(stored_mirrored).scores == pytest.approx(scores, abs=1e-4)
    swapped = model.score(replace(stored_mirrored, geometry=phases.geometry)).scores
    assert swapped == pytest.approx({"L": scores["R"], "R": scores["L"]}, abs=1e-4)


@pytest.mark.parametrize("side", "LR")
def test_the_heatmap_lies_on_the_exams_grid_where_the_evidence_is(folder, side):
    """With all weights positive on the enhancement and none on the anatomy, the evidence is the lesion."""
    exam = simulate_exam(3, findings={"L": "", "R": ""} | {side: "malignant"})
    pre = exam.phases.pre
    post = pre * (1 + 2 * exam.lesions[side])
    phases, turn = reoriented(Phases(pre, post, post, exam.phases.geometry), (2, 0, 1), (0, 2))
    card = read_card(folder)
    arrays = read_arrays(folder, card)
    for name in (name for name in arrays if "/" in name):
        arrays[name] = np.full_like(arrays[name], 0 if "bias" in name or "norm2" in name else 0.1)
        if name.endswith("/conv1.weight"):
            arrays[name][:, 0] = 0
    model = MRIModel(card, arrays)
    scored = model.score(phases)
    heat = model.heatmap(scored, phases)
    assert scored.scores[side] == max(scored.scores.values())
    assert ndimage.binary_dilation(turn(exam.lesions[side]), iterations=2).flat[heat.argmax()]


def test_an_exam_that_the_model_cannot_judge_gets_a_reason(model, left_cancer):
    phases = left_cancer.phases
    unsuitable = {
        "not a whole breast": Phases(*(volume[20:30] for volume in phases.volumes), phases.geometry),
        "none in training passed": replace(phases, geometry=moved(phases.geometry, (0, 0, 0), (5, 1, 1))),
        "outline of a breast": Phases(
            *(np.full((30, 30, 110), level, np.float32) for level in (1, 2, 2)), phases.geometry
        ),
    }
    for reason, exam in unsuitable.items():
        with pytest.raises(UnsuitableError, match=reason):
            model.score(exam)
    assert "unsuitable" in model.score(unsuitable["not a whole breast"], allow_unsuitable=True).flags[0]


def test_training_predict_and_analyze_give_one_score(cases, folder, tmp_path, bsgi_command):
    tested = read_table(folder / "test_scores.csv").rows()[0]
    exam = cases.parent / tested["patient"].replace("P", "e")
    (tmp_path / "one.csv").write_text(f"image,side\n{exam},{tested['side']}")
    assert bsgi_command("predict", tmp_path / "one.csv", "--model", folder, "--out", tmp_path / "p.csv").exit_code == 0
    assert bsgi_command("analyze", exam, "--model", folder, "--out", tmp_path / "a").exit_code == 0
    (predicted,) = read_table(tmp_path / "p.csv").rows()
    (analysed,) = (row for row in read_table(tmp_path / "a/breasts.csv").rows() if row["side"] == tested["side"])
    assert [float(row["score"]) for row in (predicted, analysed)] == pytest.approx(
        [float(tested["score"])] * 2, abs=1e-5
    )
    assert "simulated" in analysed["caveat"] and "seen_in_training" in predicted["flag_codes"]
    new = simulate_exam(6, 0, COARSE).phases
    assert not has_flag(bsgi.load_model(folder).score(new).flags, "seen_in_training")
    (heatmap,) = (tmp_path / "a").rglob("heatmap.nrrd")
    assert read_image(heatmap).pixels.shape == COARSE


def test_without_a_model_an_exam_is_one_row_with_maps_and_no_score(tmp_path, bsgi_command):
    assert (
        bsgi_command("simulate", "--modality", "mri", "--patients", 1, "--seed", 2, "--out", tmp_path / "in").exit_code
        == 0
    )
    assert bsgi_command("analyze", tmp_path / "in", "--out", tmp_path / "out").exit_code == 0
    (row,) = read_table(tmp_path / "out/views.csv").rows()
    assert (row["status"], row["score"]) == ("ok", "")
    exam, first = simulate_exam(2), read_table(tmp_path / "out/lesions.csv").rows()[0]
    assert exam.lesions[first["side"]][read_image(tmp_path / "out" / first["mask"]).pixels > 0].mean() > 0.8
    assert float(first["glcm_contrast"]) > 0
    (subtraction,) = (tmp_path / "out").rglob("subtraction2.nrrd")
    np.testing.assert_array_equal(read_image(subtraction).pixels, exam.phases.post2 - exam.phases.pre)
