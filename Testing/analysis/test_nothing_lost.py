"""Running again, changed inputs, repeats, corrections, a full disk and a second run."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import bsgi
from bsgi.analysis.review import correct_outlines, list_views, open_view
from bsgi.errors import BSGIError, InputError
from bsgi.models import read_card, save_model
from bsgi.models.card import read_arrays
from builders.cohort_studies import rows_of, tables_of, write_cohort, written_at


class Cohort:
    """Two patients, of whom the first has a clear lesion in the left breast."""

    def __init__(self, folder):
        self.images, self.out = folder / "in", folder / "out"
        self.files = write_cohort(self.images, 2, first=61)
        self.source = str(self.files[2])

    def analyze(self, **options):
        return bsgi.analyze(self.images, self.out, **{"steps": "segment"} | options)

    def lesions(self):
        return [row for row in rows_of(self.out / "lesions.csv") if row["source"] == self.source]

    def fresh_tables(self):
        return tables_of(bsgi.analyze(self.images, self.out.with_name("fresh"), steps="segment").out)


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path)


def square(row=40, column=40):
    mask = np.zeros((96, 96), bool)
    mask[row : row + 5, column : column + 6] = True
    return mask


def stop_after_one_study(update):
    if update.detail.get("finished"):
        raise KeyboardInterrupt


def test_a_finished_run_is_checked_without_decoding_an_image(cohort, monkeypatch):
    first, before = cohort.analyze(), (written_at(cohort.out), (cohort.out / "run.json").read_text())
    monkeypatch.setattr("bsgi.reading.entry.read_view", None)
    assert cohort.analyze() == first
    assert (written_at(cohort.out), (cohort.out / "run.json").read_text()) == before


def test_an_interrupted_run_keeps_what_was_finished(cohort):
    with pytest.raises(KeyboardInterrupt):
        cohort.analyze(progress=stop_after_one_study)
    kept = written_at(cohort.out)
    assert 1 <= len(kept) == len(list_views(cohort.out)) / 4
    assert not (cohort.out / "views.csv").exists()
    cohort.analyze()
    assert kept.items() <= written_at(cohort.out).items()
    assert tables_of(cohort.out) == cohort.fresh_tables()


def test_a_changed_image_is_analysed_again_and_nothing_else(cohort):
    cohort.analyze()
    before, times, dates = tables_of(cohort.out), written_at(cohort.out), cohort.files[2].stat()
    dataset = pydicom.dcmread(cohort.files[2])
    dataset.PixelData = (dataset.pixel_array * 2).tobytes()
    dataset.save_as(cohort.files[2])
    os.utime(cohort.files[2], ns=(dates.st_atime_ns, dates.st_mtime_ns))
    cohort.analyze()
    assert before != tables_of(cohort.out) == cohort.fresh_tables()
    assert len(times.items() & written_at(cohort.out).items()) == 1
    names = [{path.name for path in out.glob("studies/*/*")} for out in (cohort.out, cohort.out.with_name("fresh"))]
    assert names[0] == names[1]


def test_added_and_removed_files_and_damaged_results_are_noticed(cohort):
    cohort.analyze()
    write_cohort(cohort.images, 1)
    cohort.files[-1].unlink()
    assert cohort.analyze().counts == {"ok": 11}
    mask, report = (cohort.out / name for name in (cohort.lesions()[0]["mask"], list_views(cohort.out)[0]["report"]))
    mask.unlink()
    report.write_bytes(b"")
    cohort.analyze()
    assert mask.exists()
    assert report.stat().st_size
    assert tables_of(cohort.out) == cohort.fresh_tables()


def test_other_settings_inputs_or_weights_are_refused_and_nothing_is_touched(cohort, tmp_path):
    card = read_card("default")
    arrays = read_arrays("default", card)
    save_model(tmp_path / "model", card, arrays)
    options = {"steps": "detect,segment", "model": tmp_path / "model"}
    cohort.analyze(**options)
    before = tables_of(cohort.out)
    with pytest.raises(InputError, match="different analysis"):
        cohort.analyze(**options, method="thesis")
    with pytest.raises(InputError, match="different inputs"):
        bsgi.analyze(cohort.files[0], cohort.out, **options)
    save_model(tmp_path / "model", card, {name: array * 2 for name, array in arrays.items()})
    with pytest.raises(InputError, match="different model_checksum"):
        cohort.analyze(**options)
    assert tables_of(cohort.out) == before


@pytest.mark.parametrize("fate", ["retrained", "deleted"])
def test_a_correction_after_the_model_has_changed_is_kept_and_harms_no_result(cohort, tmp_path, fate):
    card = read_card("default")
    arrays = read_arrays("default", card)
    save_model(tmp_path / "model", card, arrays)
    cohort.analyze(steps="detect,segment", model=tmp_path / "model")
    tables, masks = tables_of(cohort.out), open_view(cohort.out, cohort.source)["masks"]
    if fate == "deleted":
        shutil.rmtree(tmp_path / "model")
    else:
        save_model(tmp_path / "model", card, {name: array * 2 for name, array in arrays.items()})
    with pytest.raises(InputError, match=r"saved, but not measured.*--corrections"):
        correct_outlines(cohort.out, cohort.source, [square()])
    assert tables_of(cohort.out) == tables
    assert masks and np.array_equal(open_view(cohort.out, cohort.source)["masks"], masks)
    bsgi.analyze(cohort.images, tmp_path / "again", steps="segment", corrections=cohort.out)
    assert np.array_equal(open_view(tmp_path / "again", cohort.source)["masks"], [square()])


def test_results_never_go_among_the_inputs(cohort):
    with pytest.raises(InputError, match="holds other files"):
        bsgi.analyze(cohort.images, cohort.images, steps="segment")


def test_a_repeated_image_counts_once_and_is_reported(cohort):
    expected = cohort.fresh_tables()
    shutil.copy(cohort.files[2], cohort.files[2].with_name("zcopy.dcm"))
    renamed = pydicom.dcmread(cohort.files[2])
    renamed.PatientID, renamed.SOPInstanceUID = "another", "1.2.3"
    renamed.save_as(cohort.files[-1].with_name("zrenamed.dcm"))
    summary = cohort.analyze()
    assert summary.counts == {"ok": 8, "refused": 2}
    assert all(f"Duplicate: the same image as {cohort.source}" in row["reason"] for row in summary.problems)
    assert all(tables_of(cohort.out)[name] == expected[name] for name in ("breasts.csv", "lesions.csv"))


def test_a_file_that_is_named_twice_has_one_flagged_row(cohort):
    assert bsgi.analyze([cohort.images, cohort.source], cohort.out, steps="segment").counts == {"ok": 8}
    assert [row["source"] for row in list_views(cohort.out) if "duplicate" in str(row["flags"])] == [cohort.source]


def test_a_callback_that_raises_once_cancels_a_lone_study(cohort):
    def cancel(update):
        if (update.stage, update.done) == ("Analysing views", 1):
            raise RuntimeError("enough")

    with pytest.raises(RuntimeError, match="enough"):
        bsgi.analyze(cohort.files[:4], cohort.out, steps="segment", progress=cancel)
    assert not (cohort.out / "views.csv").exists()


@pytest.mark.parametrize(("blanked", "breasts"), [(["PatientID"], 4), (["PatientID", "StudyInstanceUID"], 8)])
def test_patients_without_ids_are_never_merged(cohort, blanked, breasts):
    for file in cohort.files:
        dataset = pydicom.dcmread(file)
        dataset.update(dict.fromkeys(blanked, ""))
        dataset.save_as(file)
    assert len(cohort.analyze().breasts) == breasts
    assert not any(row["change"] for row in rows_of(cohort.out / "lesions.csv"))


def test_a_second_run_on_the_same_folder_is_turned_away(cohort):
    refusals = []

    def start_another(update):
        if update.stage == "Analysing studies" and not refusals:
            with pytest.raises(InputError, match="another run") as refusal:
                cohort.analyze()
            refusals.append(refusal)

    cohort.analyze(progress=start_another)
    assert refusals
    assert tables_of(cohort.out) == cohort.fresh_tables()


@pytest.mark.parametrize("room", [1, 3, 5, 8, 11])
def test_a_full_disk_leaves_no_half_file_and_the_run_resumes(cohort, monkeypatch, room):
    replace, left = Path.replace, [room]

    def fill_up(path, target):
        left[0] -= 1
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", fill_up)
        with pytest.raises(OSError, match="No space"):
            cohort.analyze()
    assert not list(cohort.out.rglob(".part-*"))
    assert cohort.analyze().counts == {"ok": 8}
    assert tables_of(cohort.out) == cohort.fresh_tables()


def test_a_study_that_fails_is_listed_and_tried_again(cohort, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("bsgi.detection.modality.relate", lambda *rows: 1 / 0)
        summary = cohort.analyze()
    assert summary.counts == {"failed": 8}
    assert "ZeroDivisionError" in summary.problems[0]["reason"]
    assert cohort.analyze().counts == {"ok": 8}


def test_a_correction_updates_the_rows_and_outlives_every_run(cohort):
    cohort.analyze(steps="features")
    automatic = cohort.lesions()[0]
    assert open_view(cohort.out, cohort.source)["masks"][0].sum() == int(automatic["area_pixels"])
    correct_outlines(cohort.out, cohort.source, [square(), square(42, 42)])
    corrected = cohort.lesions()
    assert [(row["area_pixels"], row["outline"]) for row in corrected] == [("30", "corrected")] * 2
    assert corrected[0]["glcm_contrast"] != automatic["glcm_contrast"]
    assert "corrected" in (cohort.out / "report.html").read_text("utf-8")
    shutil.rmtree(cohort.out / "studies")
    assert cohort.analyze(steps="features").notes == []
    assert cohort.lesions() == corrected
    correct_outlines(cohort.out, cohort.source, [])
    cohort.analyze(steps="features")
    assert cohort.lesions() == []


def test_a_case_can_be_corrected_while_the_run_goes_on(cohort):
    def correct(update):
        if cohort.source in [row["source"] for row in update.detail.get("finished", ())]:
            correct_outlines(cohort.out, cohort.source, [square()])

    cohort.analyze(progress=correct)
    assert [row["area_pixels"] for row in cohort.lesions()] == ["30"]


def test_a_mask_edited_where_it_lies_becomes_a_correction(cohort):
    cohort.analyze()
    path = cohort.out / cohort.lesions()[0]["mask"]
    edited = sitk.GetImageFromArray(square()[None].astype(np.uint8))
    edited.CopyInformation(sitk.ReadImage(path))
    sitk.WriteImage(edited, path)
    cohort.analyze()
    assert [cohort.lesions()[0][name] for name in ("area_pixels", "outline")] == ["30", "corrected"]
    np.testing.assert_array_equal(open_view(cohort.out, cohort.source)["masks"][0], square())


def test_edits_that_cannot_be_used_are_kept_and_told(cohort):
    cohort.analyze()
    (cohort.out / cohort.lesions()[0]["mask"]).write_bytes(b"half a mask")
    (cohort.out / "views.csv").write_text("my own notes")
    notes = " ".join(cohort.analyze().notes)
    for pattern, content in (("corrections/*.edited-*", b"half a mask"), ("views.edited-*.csv", b"my own notes")):
        (kept,) = cohort.out.glob(pattern)
        assert (kept.read_bytes(), kept.name in notes) == (content, True)
    assert tables_of(cohort.out) == cohort.fresh_tables()


def test_a_correction_is_for_its_own_image_only(cohort):
    cohort.analyze()
    with pytest.raises(InputError, match="shape"):
        correct_outlines(cohort.out, cohort.source, [np.ones((3, 3))])
    with pytest.raises(InputError, match="no finished results"):
        open_view(cohort.out, "nobody.dcm")
    correct_outlines(cohort.out, cohort.source, [square()])
    dataset = pydicom.dcmread(cohort.files[2])
    dataset.PixelData = (dataset.pixel_array * 2).tobytes()
    dataset.save_as(cohort.files[2])
    with pytest.raises(InputError, match="has changed"):
        open_view(cohort.out, cohort.source)
    assert "was not used" in cohort.analyze().notes[0]
    assert cohort.lesions()[0]["outline"] == "automatic"
    assert len(list(cohort.out.glob("corrections/*.nrrd"))) == 1


def test_results_that_vanish_or_come_from_a_later_release_are_named(cohort):
    cohort.analyze()
    record = next(cohort.out.glob("studies/*/study.json"))
    record.write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Update BSGI"):
        cohort.analyze()
    record.unlink()

    def remove(update):
        if update.stage == "Writing tables":
            record.unlink()

    with pytest.raises(BSGIError, match="missing"):
        cohort.analyze(progress=remove)
