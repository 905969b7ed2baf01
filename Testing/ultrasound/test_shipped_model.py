import subprocess
import sys
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from bsgi import load_model
from bsgi.errors import InputError, UnsuitableError
from bsgi.models.card import model_folder, read_arrays
from bsgi.models.model import SEEN_IN_TRAINING
from bsgi.reading import Image
from bsgi.statistics import auroc
from bsgi.tables import read_table, write_table
from bsgi.tables.cases import Case, read_cases
from bsgi.ultrasound.model import UltrasoundModel
from bsgi.ultrasound.phantom import sonogram
from builders.nm_dicom import breast, region, write_nm, write_ultrasound
from builders.sonograms import with_calipers, with_doppler

BENIGN, MALIGNANT = sonogram(0), sonogram(0, malignant=True)


@pytest.fixture(scope="module")
def model():
    return load_model("ultrasound")


def saved(path, array):
    PIL.Image.fromarray(np.asarray(array, np.uint8)).save(path)
    return path


def case(folder, grey, mask):
    return Case(saved(folder / "image.png", grey), saved(folder / "mask.png", mask))


def test_the_card_gives_credit_and_the_promised_figures(model):
    card = model.card
    assert "CC BY 4.0" in card.training["credit"] and card.caveat == "For research use."
    assert card.performance["auroc"] >= 0.85 and card.performance["sensitivity"] >= 0.97
    assert card.performance["outlining"]["unprompted"]["dice"] >= 0.78
    assert sum(path.stat().st_size for path in model_folder("ultrasound").iterdir()) < 25e6


def test_the_weights_still_fit_the_descriptors(model, shared_data):
    cases = read_cases(shared_data / "ultrasound" / "breast_usg" / "cases.csv")[::9]
    answers = [model.predict(each) for each in cases]
    assert auroc([each.label for each in cases], [answer.score for answer in answers]).value > 0.8
    assert not any("calipers" in flag or "Doppler" in flag for answer in answers for flag in answer.flags)
    assert all(SEEN_IN_TRAINING in answer.flags for answer in answers)


def test_a_model_that_kept_no_digests_still_scores(model):
    arrays = read_arrays("ultrasound", model.card)
    del arrays["seen"]
    image, mask = Image(BENIGN[0]), BENIGN[1]
    assert UltrasoundModel(model.card, arrays).assess(image, mask) == model.assess(image, mask)


def test_predict_scores_flags_and_goes_on(tmp_path, bsgi_command):
    grey, mask = BENIGN
    pictures = {"plain": grey, "calipers": with_calipers(grey, mask), "doppler": with_doppler(grey, mask)}
    rows = [
        {"image": saved(tmp_path / f"{name}.png", pixels).name, "mask": "benign.png"}
        for name, pixels in pictures.items()
    ]
    write_ultrasound(tmp_path / "clip", np.stack([grey // 9, grey]), SequenceOfUltrasoundRegions=[region(0.01)])
    saved(tmp_path / "benign.png", mask[..., None] * (0, 255, 0))
    saved(tmp_path / "malignant.png", mask[..., None] * (255, 0, 0))
    rows += [{"image": "clip", "mask": "malignant.png", "frame": 2}, {"image": "plain.png"}]
    write_table(tmp_path / "cases.csv", rows, ["image", "mask", "frame"])
    result = bsgi_command("predict", tmp_path / "cases.csv", "--model", "ultrasound", "--out", tmp_path / "out.csv")
    plain, calipers, doppler, clip, maskless = read_table(tmp_path / "out.csv").rows()
    assert result.exit_code == 0 and maskless["masses_found"] == "1"
    assert (plain["flags"], plain["lexicon_shape"]) == ("", "oval")
    assert "calipers" in calipers["flags"] and "Doppler" in doppler["flags"]
    assert all(float(row["score"]) < 0.2 for row in (plain, calipers, doppler, maskless))
    assert clip["score"] == plain["score"]


@pytest.mark.parametrize("second_colour", [1, 2])
def test_a_mask_in_parts_gets_its_most_suspicious_one(model, tmp_path, second_colour):
    grey = np.hstack([BENIGN[0], MALIGNANT[0]])
    alone = model.predict(case(tmp_path, grey, np.hstack([BENIGN[1] * 0, MALIGNANT[1]])))
    both = model.predict(case(tmp_path, grey, np.hstack([BENIGN[1], MALIGNANT[1] * second_colour])))
    assert both.score == pytest.approx(alone.score) and both.category in ("4", "5")
    assert "2 parts" in both.flags[0]


def test_a_mask_is_not_probably_benign_while_a_part_cannot_be_judged(model, tmp_path):
    lenient = replace(model.card, thresholds=model.card.thresholds | {"category_4": 0.3})
    model = UltrasoundModel(lenient, read_arrays("ultrasound", model.card))
    grey = np.hstack([BENIGN[0], np.indices(BENIGN[1].shape)[1]])
    with pytest.raises(UnsuitableError, match="unlike the training sonograms"):
        model.predict(case(tmp_path, grey, np.hstack([BENIGN[1], BENIGN[1]])))


def test_a_named_segment_is_scored_alone(model, tmp_path):
    row = case(tmp_path, np.hstack([BENIGN[0], MALIGNANT[0]]), np.hstack([BENIGN[1], MALIGNANT[1] * 2]))
    assert model.predict(replace(row, columns={"segment": "label 1"})).score < 0.2
    with pytest.raises(InputError, match="no segment 'node', only 'label 1', 'label 2'"):
        model.predict(replace(row, columns={"segment": "node"}))


def test_assess_gives_predicts_answer_with_reasons_and_other_outlines(model, tmp_path):
    found = model.assess(Image(MALIGNANT[0]), MALIGNANT[1])
    assert found.score == pytest.approx(model.predict(case(tmp_path, *MALIGNANT)).score)
    assert found.contributions["shape"] > 0 > model.assess(Image(BENIGN[0]), BENIGN[1]).contributions["shape"]
    assert len(set(found.other_scores)) == len(found.other_categories) == 12
    assert "3" not in found.other_categories


def test_what_is_no_sonogram_gets_a_reason_and_no_score(model, tmp_path):
    spot = np.hypot(*(np.indices((64, 64)) - 25)) < 8
    gamma = Case(write_nm(tmp_path / "view.dcm", breast()), saved(tmp_path / "spot.png", spot))
    with pytest.raises(UnsuitableError, match="modality is NM"):
        model.predict(gamma)
    assert "unsuitable" in model.predict(gamma, allow_unsuitable=True).flags[0]
    with pytest.raises(UnsuitableError, match="too coarse"):
        model.predict(replace(case(tmp_path, *BENIGN), pixel_mm=2.46))
    with pytest.raises(UnsuitableError, match="only 2 grey values"):
        model.predict(case(tmp_path, BENIGN[1] * 255, BENIGN[1]))
    with pytest.raises(UnsuitableError, match="unlike the training sonograms"):
        model.predict(case(tmp_path, np.indices(BENIGN[1].shape)[1], BENIGN[1]))


def test_a_model_of_newer_descriptors_is_refused(model):
    with pytest.raises(InputError, match="Update BSGI"):
        UltrasoundModel(replace(model.card, input={"descriptors_version": 99}), {})


def test_scoring_needs_neither_torch_nor_scikit_learn():
    script = (
        "import sys, bsgi; from bsgi.reading import Image; from bsgi.ultrasound.phantom import sonogram;"
        "grey, mask = sonogram(); bsgi.load_model('ultrasound').assess(Image(grey), mask);"
        "print({'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_features_command_names_calipers_too(tmp_path, bsgi_command):
    mask = saved(tmp_path / "mask.png", BENIGN[1])
    images = [saved(tmp_path / "plain.png", BENIGN[0]), saved(tmp_path / "marked.png", with_calipers(*BENIGN))]
    write_table(tmp_path / "cases.csv", [{"image": image, "mask": mask} for image in images])
    bsgi_command("features", tmp_path / "cases.csv", "--preset", "ultrasound", "--out", tmp_path / "out.csv")
    assert ["calipers" in flags for flags in read_table(tmp_path / "out.csv").texts("flags")] == [False, True]
