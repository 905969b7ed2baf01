"""The panels' cohort section, from a folder to a corrected row."""

from unittest import mock

import numpy as np
import pytest

import bsgi
from bsgi.errors import InputError
from builders.cohort_studies import rows_of, write_cohort


def settle(*sections):
    for section in sections:
        if section.status.busy:
            section.status.job.wait()
        assert not section.status.failed, section.status.text


def press(section, button):
    assert button.enabled
    button.click()
    settle(section)


def test_a_cohort_is_run_opened_and_corrected_from_the_panels(host, tmp_path, bsgi_command):
    import qt
    import slicer

    from bsgi_slicer.panels.cohort_case import OpenCase
    from bsgi_slicer.scene.segments import add_segment

    images, out = tmp_path / "Données 乳腺", tmp_path / "out"
    files = write_cohort(images, 2, first=61)
    (images / "broken.dcm").write_bytes(b"nothing")
    cohort = host.open("BSGIDetect").cohort
    cases = cohort.cases
    cohort.images.currentPath, cohort.out.currentPath = str(images), str(out)
    cohort.run_button.click()
    early = []
    cohort.status.job.on_progress(lambda update: early.extend(update.detail.get("finished", ())))
    settle(cohort, cases)
    assert len(early) == 8
    assert "8 ok, 1 refused" in cohort.status.text
    assert len(cases.table.rows) == 9
    assert "simulated images" in cases.caveat.text

    with mock.patch.object(qt.QFileDialog, "getSaveFileName", return_value=str(tmp_path / "saved.json")):
        press(cohort, cohort.save_button)
    bsgi_command("analyze", images, "--out", tmp_path / "command", "--settings", tmp_path / "saved.json")
    ours, theirs = (rows_of(folder / "views.csv")[:8] for folder in (out, tmp_path / "command"))
    np.testing.assert_allclose(*([float(row["score"]) for row in rows] for rows in (ours, theirs)), atol=1e-6)

    cases.order.setCurrentIndex(cases.order.findData("trouble"))
    assert cases.table.rows[0][0] == "broken.dcm"
    cases.order.setCurrentIndex(cases.order.findData("given"))
    cases.table.select(0)
    press(cases, cases.open_button)
    case = OpenCase.in_scene()
    assert case.place["source"] == str(files[2])
    automatic = [row for row in rows_of(out / "lesions.csv") if row["source"] == str(files[2])]
    assert [int(mask.sum()) for mask in case.masks()] == [int(row["area_pixels"]) for row in automatic]

    press(cases, cases.edit_button)
    drawn = np.zeros((96, 96), bool)
    drawn[40:45, 40:46] = True
    case.segmentation.GetSegmentation().RemoveAllSegments()
    add_segment(case.segmentation, case.volume, drawn, "mine")
    cases.open_button.click()
    assert "Press Accept" in cases.status.text
    there = host.open("BSGISegment").cohort.cases
    press(there, there.save_button)
    (row,) = [row for row in rows_of(out / "lesions.csv") if row["source"] == str(files[2])]
    assert (row["area_pixels"], row["outline"]) == ("30", "corrected")
    assert (cases.table.rows[0][1], cases.box.text) == ("L CC ✓", "Cases: 1 of 9 reviewed")

    press(cases, cases.close_button)
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    assert not hierarchy.GetItemByUID("DICOM", "SIM-2-00061"), "the case's patient has gone from the Data module"
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")


def test_a_cancelled_cohort_keeps_its_cases_and_resumes(host, tmp_path):
    write_cohort(tmp_path / "in", 3, camera="dilon")
    cohort = host.open("BSGISegment").cohort
    cohort.run_button.click()
    assert "Choose a folder of images" in cohort.status.text
    cohort.images.currentPath, cohort.out.currentPath = str(tmp_path / "in"), str(tmp_path / "out")
    cohort.report_button.click()
    assert "no report yet" in cohort.status.text

    def stop(update):
        if update.detail.get("finished"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bsgi.analyze(tmp_path / "in", tmp_path / "out", cohort.settings(), progress=stop)
    press(cohort.cases, cohort.cases.list_button)
    assert 4 <= len(cohort.cases.table.rows) < 12
    press(cohort, cohort.run_button)
    settle(cohort.cases)
    assert len(cohort.cases.table.rows) == 12


def test_ten_thousand_cases_are_shown_a_page_at_a_time(host, tmp_path):
    from bsgi.analysis.store import listed_view

    cases = host.open("BSGIReceptor").cohort.cases
    row = {"status": "ok", "side": "L", "view": "CC", "caveat": "For research use."}
    rows = [listed_view(row | {"source": f"{n}.dcm", "patient": f"p{n}", "score": n / 1e4}) for n in range(10_000)]
    cases.begin(tmp_path, rows)
    cases.order.setCurrentIndex(cases.order.findData("score"))
    cases.page.value = 2
    assert [cells[0] for cells in cases.table.rows] == [f"p{n}" for n in range(9949, 9899, -1)]


def test_the_receptor_panel_predicts_its_cohort_as_the_command_does_and_again_after_a_correction(
    host, tmp_path, bsgi_command
):
    from bsgi_slicer.panels.cohort_case import OpenCase

    cases, model, out = tmp_path / "in" / "cases.csv", tmp_path / "model", tmp_path / "out"
    bsgi_command("simulate", "--receptors", "--patients", 18, "--out", cases.parent)
    bsgi_command("train", "classifier", cases, "--target", "ER", "--repeats", 1, "--permutations", 39, "--out", model)
    panel = host.open("BSGIReceptor")
    cohort, section = panel.cohort, panel.cohort_prediction
    panel.prediction.chooser.choose(model)
    cohort.out.currentPath = str(out)
    section.predict_button.click()
    with pytest.raises(InputError, match="holds no lesions"):
        section.status.job.wait()

    cohort.images.currentPath = str(write_cohort(tmp_path / "new", 1, first=61)[0].parent)
    press(cohort, cohort.run_button)
    settle(cohort.cases, section)
    bsgi_command("predict", out / "lesions.csv", "--model", model, "--out", tmp_path / "command.csv")
    rows = rows_of(section.calls.table)
    assert rows == rows_of(tmp_path / "command.csv")
    calls = [row["category"] for row in rows]
    assert section.table.rows == [["ER", mock.ANY, str(calls.count("positive")), str(calls.count("negative"))]]
    assert any(calls)
    assert "simulated" in section.caveat.text

    cohort.cases.table.select(next(index for index, cells in enumerate(cohort.cases.table.rows) if cells[3] != "0"))
    press(cohort.cases, cohort.cases.open_button)
    OpenCase.in_scene().segmentation.GetSegmentation().RemoveAllSegments()
    press(cohort.cases, cohort.cases.save_button)
    settle(section)
    assert len(rows_of(section.calls.table)) < len(rows)


def test_a_review_starts_by_key_and_shows_the_open_case_with_its_warnings(host, tmp_path):
    import qt
    import slicer

    write_cohort(tmp_path / "in", 1, first=61)
    bsgi.analyze(tmp_path / "in", tmp_path / "out")
    cohort = host.open("BSGIDetect").cohort
    cases, cohort.out.currentPath = cohort.cases, str(tmp_path / "out")
    press(cases, cases.list_button)
    cases.take([row | {"score": 0.1, "band": "intermediate", "flags": ["low counts"]} for row in cases._rows.values()])
    assert not cases._keys["N"].enabled, "a folded list takes no key"
    cohort.box.collapsed = False
    assert [key for key, shortcut in cases._keys.items() if shortcut.enabled] == ["N"]

    press(cases, cases.next_button)
    assert "Score 0.10, intermediate\n⚠ low counts" in cases.status.text
    assert cases.table.rows[0][1] == "L CC ⚠"
    assert slicer.util.mainWindow().focusWidget() == cases.table.widget, "keys must not go into a text box"
    press(cases, cases.edit_button)
    press(cases, host.open("BSGISegment").outline.accept)
    settle(cases)
    while cases._scroll.active:
        slicer.app.processEvents()
    panel = slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel")
    assert 0 < cases.accept_button.mapTo(panel, qt.QPoint(0, 0)).y() < panel.height - cases.accept_button.height
    cohort.box.collapsed = True
