"""The module's self-tests. They drive the real panel, in desktop Slicer or on the test host."""

import numpy as np
import slicer

from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.segments import add_segment, segment_mask
from bsgi_slicer.self_test import SelfTest
from BSGIReceptorLib.ultrasound_logic import ASSESSMENTS, open_sonogram


class BSGIUltrasoundTest(SelfTest):
    def setUp(self) -> None:
        import PIL.Image

        from bsgi.reading import read_image
        from bsgi.ultrasound import sonogram
        from bsgi_slicer.scene.volumes import add_image

        super().setUp()
        self.panel = self.open("BSGIUltrasound")
        self.section = self.panel.ultrasound
        grey, self.truth = sonogram(0, malignant=False)
        PIL.Image.fromarray(grey).save(self.folder / "mass.png")
        self.volume = add_image(read_image(self.folder / "mass.png"), "Synthetic sonogram")
        self.panel.logic.choose(self.volume)

    def test_one_button_gives_the_commands_answer_and_adds_no_mass_twice(self) -> None:
        from bsgi.tables import read_table

        open_sonogram(self.panel.logic, self.folder / "mass.png").wait()
        for _press in range(2):
            self.press(self.section, self.section.find_button)
            self._wait()
        self.assertEqual(self.command("analyze", self.folder / "mass.png", "--out", self.folder / "out"), 0)
        [row] = read_table(self.folder / "out" / "views.csv").rows()
        self.assertEqual(list(self.section.assessments), ["Mass"])
        self.assertAlmostEqual(self.section.assessments["Mass"].score, float(row["score"]), places=5)
        self.assert_laid_out(self.panel)
        self.panel.sonogram.volume.setCurrentNode(self.volume)
        self.assertEqual(self.section.table.rows, [])
        if slicer.util.mainWindow():
            self.assertEqual(self.in_red_view(), [self.volume])

    def test_each_module_shows_its_own_image_with_no_outline_of_another(self) -> None:
        self._outline(self.section.click_button, np.argwhere(self.truth).mean(axis=0))
        self.press(self.section, self.section.box_button)
        detect = self.open("BSGIDetect")
        self.press(detect.study, detect.study.demo_button)
        if slicer.util.mainWindow():
            self.assertEqual((self.section.picker.node, self.section.status.text), (None, ""))
            sonogram = [self.volume, self.panel.logic.segmentation]
            for module in ("BSGIUltrasound", "BSGIReceptor"):
                self.assertEqual(self.in_red_view(), detect.logic.views()[:1])
                self.open(module)
                self.assertEqual(self.in_red_view(), sonogram)
                self.open("BSGIDetect")
            self.assertEqual(self.in_red_view(), detect.logic.views()[:1])

    def test_another_sonograms_outlines_are_refused(self) -> None:
        self._outline(self.section.click_button, np.argwhere(self.truth).mean(axis=0))
        self.panel.logic.choose(self._another(), self.panel.logic.segmentation)
        self.section.assess_button.click()
        self.assertIn("another image", self.section.status.text)

    def test_an_image_that_is_chosen_midway_gets_no_answer_or_click_of_the_last(self) -> None:
        other, selector = self._another(), self.panel.sonogram.volume
        for button in (self.section.find_button, self.section.assess_button):
            button.click()
            selector.setCurrentNode(other)
            self._wait()
            self.assertEqual((self.panel.logic.volume, self.section.table.rows), (other, []))
            selector.setCurrentNode(self.volume)
            self.assertEqual(list(self.panel.logic.segment_names().values()), ["Mass"])
        if slicer.util.mainWindow():
            self.press(self.section, self.section.box_button)
            self.section.picker.node.AddControlPointWorld([-20.0, -20.0, 0.0])
            selector.setCurrentNode(other)
            self.section.picker.node.AddControlPointWorld([-150.0, -150.0, 0.0])
            slicer.app.processEvents()
            self.assertIn("not used", self.section.status.text)

    def test_a_clip_is_searched_in_its_best_frame_and_plain_tissue_gets_no_category(self) -> None:
        from bsgi.reading import Image
        from bsgi.ultrasound import sonogram
        from bsgi_slicer.scene.volumes import add_image

        logic, plain = self.panel.logic, sonogram(0, has_mass=False)[0]
        logic.choose(add_image(Image(plain), "Plain"))
        self.press(self.section, self.section.find_button)
        self.assertIn("not a BI-RADS 1", self.section.status.text)
        self.assertEqual((logic.segmentation, self.section.table.rows), (None, []))
        logic.choose(clip := add_image(Image(np.stack([plain, sonogram(0)[0], plain])), "Clip"))
        self.press(self.section, self.section.find_button)
        self._wait()
        mask = segment_mask(logic.segmentation, logic.chosen_ids()[0], clip)
        self.assertEqual(mask.any(axis=(1, 2)).tolist(), [False, True, False])
        self.assertEqual(list(self.section.assessments), ["Mass"])

    def test_a_split_screen_is_named_once(self) -> None:
        from bsgi.reading import Image
        from bsgi.ultrasound import sonogram
        from bsgi_slicer.scene.volumes import add_image

        self.panel.logic.choose(add_image(Image(np.hstack([sonogram(0)[0], sonogram(1, malignant=True)[0]])), "Two"))
        self.press(self.section, self.section.find_button)
        self._wait()
        self.assertEqual(list(self.section.assessments), ["Mass", "Mass 2"])
        self.assertEqual(self.section.status.text.count("is split"), 1)

    def test_from_a_box_to_the_commands_category(self) -> None:
        from bsgi.reading import Geometry, write_nrrd
        from bsgi.tables import read_table, write_table

        marked = np.argwhere(self.truth)
        mask = self._outline(self.section.box_button, marked.max(axis=0) + 3, marked.min(axis=0) - 3)
        write_nrrd(self.folder / "mask.nrrd", mask, Geometry())
        write_table(self.folder / "cases.csv", [{"image": "mass.png", "mask": "mask.nrrd"}])
        scored = self.folder / "scored.csv"
        self.assertEqual(
            self.command("predict", self.folder / "cases.csv", "--model", "ultrasound", "--out", scored), 0
        )
        [row], found = read_table(scored).rows(), self.section.assessments["Mass"]
        self.assertAlmostEqual(found.score, float(row["score"]), places=6)
        self.assertEqual(self.section.table.rows[0][2][0], row["category"])
        self.assertEqual(self.section.reasons.rows[0][:2], ["Shape", "oval"])
        self.assertIn("slightly different outlines", self.section.steadiness.text)
        self.assertEqual(self.panel.logic.segmentation.GetNodeReference(ASSESSMENTS).GetNumberOfRows(), 1)

    def test_boxing_an_outlined_mass_replaces_its_outline(self) -> None:
        from bsgi_slicer.scene.segments import add_outlines

        marked, far = np.argwhere(self.truth), np.zeros_like(self.truth)
        far[5:25, 5:25] = True
        upper = self.truth & (np.indices(far.shape)[0] < marked[:, 0].mean())
        outlines = add_outlines(self.volume, "Drawn", [("Mine", upper), ("Far", far), ("Piece", self.truth & ~upper)])
        self._outline(self.section.box_button, marked.max(axis=0) + 3, marked.min(axis=0) - 3)
        self.assertEqual(list(self.panel.logic.segment_names().values()), ["Mine", "Far"])
        np.testing.assert_array_equal(segment_mask(outlines, self.panel.logic.chosen_ids()[1], self.volume), far)

    def test_a_click_outlines_and_an_empty_segment_is_named_and_a_new_choice_clears_the_answer(self) -> None:
        logic = self.panel.logic
        self._outline(self.section.click_button, np.argwhere(self.truth).mean(axis=0))
        empty = add_segment(logic.segmentation, self.volume, np.zeros_like(self.truth), "Nothing")
        logic.choose(self.volume, logic.segmentation)
        self.press(self.section, self.section.assess_button)
        self.assertEqual(list(self.section.assessments), ["Mass"])
        self.assertIn("'Nothing' has 0 pixels", self.section.status.text)
        logic.choose(self.volume, logic.segmentation, empty)
        self.assertEqual((self.section.table.rows, self.section.reasons.rows), ([], []))

    def test_correcting_an_outline_offers_no_gamma_tool_or_measurement(self) -> None:
        self._outline(self.section.click_button, np.argwhere(self.truth).mean(axis=0))
        self.press(self.section, self.section.edit_button)
        segment = slicer.util.getModuleWidget("BSGISegment")
        slicer.app.processEvents()
        self.assertEqual((segment.measure.is_shown, segment.lexicon.is_shown), (False, False))
        if slicer.util.mainWindow():
            self.assertEqual(segment.outline.editor.activeEffect().name, "Paint")
        self.assertEqual(segment.outline.onward.text, "Back to BSGI Ultrasound")
        self.press(segment.outline, segment.outline.onward)
        if slicer.util.mainWindow():
            self.assertEqual(slicer.util.selectedModule(), "BSGIUltrasound")
        self.press(self.section, self.section.assess_button)
        self.assertEqual(list(self.section.assessments), ["Mass"])

    def _another(self) -> Node:
        from bsgi.reading import Image
        from bsgi.ultrasound import sonogram
        from bsgi_slicer.scene.volumes import add_image

        return add_image(Image(sonogram(1, malignant=True)[0]), "Another")

    def _wait(self) -> None:
        """For the outline, and then for its assessment."""
        while self.section.status.busy:
            self.section.status.job.wait()
        self.assertFalse(self.section.status.failed, self.section.status.text)

    def _outline(self, button: object, *pixels: np.ndarray) -> np.ndarray:
        self.press(self.section, button)
        for row, column in pixels:
            self.section.picker.node.AddControlPointWorld([-float(column), -float(row), 0.0])
        slicer.app.processEvents()
        self._wait()
        self.assertFalse(slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"))
        logic = self.panel.logic
        mask = segment_mask(logic.segmentation, logic.chosen_ids()[0], self.volume)
        self.assertGreater(2 * (mask & self.truth).sum() / (mask.sum() + self.truth.sum()), 0.9)
        return mask
