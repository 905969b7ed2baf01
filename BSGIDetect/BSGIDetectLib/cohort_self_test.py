"""Self-tests of reviewing a cohort, retraining on it, and comparing two visits."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer

from bsgi_slicer.panels.cohort_case import OpenCase
from bsgi_slicer.panels.widgets import set_choice
from bsgi_slicer.scene.display import current_views
from bsgi_slicer.scene.segments import add_segment
from bsgi_slicer.scene.views import view_record
from bsgi_slicer.scene.volumes import image_shape
from bsgi_slicer.self_test import SelfTest


class BSGIDetectCohortTest(SelfTest):
    def setUp(self) -> None:
        super().setUp()
        self.panel = self.open("BSGIDetect")
        self.cohort, self.cases, self.out = self.panel.cohort, self.panel.cohort.cases, self.folder / "results"

    def tearDown(self) -> None:
        set_choice(self.cases.order, "given")
        super().tearDown()

    def test_a_review_leads_to_a_new_model_that_keeps_the_corrections(self) -> None:
        self.assertEqual(self.command("simulate", "--patients", 10, "--seed", 1, "--out", self.folder / "in"), 0)
        self._analyse(self.folder / "in")
        set_choice(self.cases.order, "doubt")
        self._press(self.cases.next_button)
        first = self._case().place["source"]
        self._press(self.cases.edit_button)
        drawn = np.zeros(image_shape(self._case().volume), bool)
        drawn[30:35, 30:36] = True
        self._case().segmentation.GetSegmentation().RemoveAllSegments()
        add_segment(self._case().segmentation, self._case().volume, drawn, "Segment_1")
        self._press(self.open("BSGISegment").outline.accept)
        self.assertEqual(self.cases.box.text, "Cases: 1 of 40 reviewed")
        second = self._case().place["source"]
        if slicer.util.mainWindow():
            self.press(self.panel.study, self.panel.study.demo_button)
            self.cases.accept_button.click()
            self.assertIn("not accepted", self.cases.status.text)
            self.assertIs(self.in_red_view()[0], self._case().volume)
        self._press(self.cases.accept_button)
        reviewed = {row["image"] for row in self.rows(self.out / "cases.csv") if row["outline"] == "corrected"}
        self.assertEqual(reviewed, {first, second})
        self.assertNotIn(self._case().place["source"], reviewed)

        self.panel.training.epochs.value = self.panel.training.folds.value = 1
        self.press(self.cohort.retraining, self.cohort.retraining.train_button)
        self.assertEqual(Path(self.panel.run.chooser.model).parent, self.out / "models")
        self._press(self.cohort.run_button, self.cohort)
        (kept,) = (row for row in self.rows(self.folder / "results-2" / "lesions.csv") if row["source"] == first)
        self.assertEqual((kept["area_pixels"], kept["model"]), ("30", self.panel.run.chooser.card().name))

    def test_two_visits_hang_side_by_side_and_renaming_a_segment_corrects_the_match(self) -> None:
        self._analyse(self._two_visits())
        self.cases.compare.checked = True
        later = max(self.rows(self.out / "lesions.csv"), key=lambda row: (row["date"], float(row["score"])))
        self.cases.table.select([row["source"] for row in self.rows(self.out / "views.csv")].index(later["source"]))
        self._press(self.cases.open_button)
        self._assert_hung(2)
        segment = self._case().segmentation.GetSegmentation().GetNthSegment(int(later["rank"]) - 1)
        self.assertEqual(segment.GetName(), later["lesion_id"])
        segment.SetName("satellite")
        self._press(self.cases.save_button)
        renamed = [row["source"] for row in self.rows(self.out / "lesions.csv") if row["lesion_id"] == "satellite"]
        self.assertEqual(renamed, [later["source"]])
        self._press(self.cases.close_button)
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"), [])
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"), [])

        self.panel.logic.load(self.folder / "visits")
        self.panel.refresh()
        self.assertIsNotNone(slicer.mrmlScene.GetFirstNodeByName(f"{later['side']} CC {later['date']}"))
        self.panel.study.compare.setCurrentIndex(1)
        self._assert_hung(4)

    def _two_visits(self) -> Path:
        """One breast with a lesion, which stays as it is."""
        from bsgi.simulation import simulate_visits, write_dicom

        patients = (simulate_visits(2, index, [1], camera="ge") for index in range(100))
        visits = next(each for each in patients if any(one.tbr_mean > 1.8 for one in each[0][0].lesions))
        for number, views in enumerate(visits):
            for simulated in views[:2]:
                write_dicom(self.folder / "visits" / f"{number}{simulated.view.view}.dcm", simulated, str(number))
        return self.folder / "visits"

    def _analyse(self, images: Path) -> None:
        self.cohort.images.currentPath, self.cohort.out.currentPath = str(images), str(self.out)
        self._press(self.cohort.run_button, self.cohort)

    def _press(self, button: Any, section: Any = None) -> None:
        """One job of the list may start another."""
        self.assertTrue(button.enabled, f"{button.text} is disabled")
        button.click()
        for each in filter(None, (section, self.cases)):
            while each.status.busy:
                each.status.job.wait()
            self.assertFalse(each.status.failed, each.status.text)

    def _case(self) -> OpenCase:
        case = OpenCase.in_scene()
        assert case
        return case

    def _assert_hung(self, count: int) -> None:
        if (manager := slicer.app.layoutManager()) is None:
            return
        slicer.app.processEvents()
        views = [manager.sliceWidget(name) for name in current_views()]
        volumes = [
            slicer.mrmlScene.GetNodeByID(view.mrmlSliceCompositeNode().GetBackgroundVolumeID()) for view in views
        ]
        days = [view_record(volume)["acquired"][:10] for volume in volumes]
        self.assertEqual(days, sorted(set(days)) * (count // 2))
        scales = [view.mrmlSliceNode().GetFieldOfView()[0] / view.mrmlSliceNode().GetDimensions()[0] for view in views]
        np.testing.assert_allclose(scales, scales[0], rtol=0.01)
