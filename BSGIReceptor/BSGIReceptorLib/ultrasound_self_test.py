"""The ultrasound section's self-tests. They drive the real panel, in desktop Slicer or on the test host."""

import numpy as np
import slicer

from bsgi_slicer.scene.segments import add_segment, segment_mask
from bsgi_slicer.self_test import SelfTest
from BSGIReceptorLib.ultrasound_logic import ASSESSMENTS


class BSGIUltrasoundTest(SelfTest):
    def setUp(self) -> None:
        import PIL.Image

        from bsgi.reading import read_image
        from bsgi.ultrasound import sonogram
        from bsgi_slicer.scene.volumes import add_image

        super().setUp()
        self.panel = self.open("BSGIReceptor")
        self.section = self.panel.ultrasound
        grey, self.truth = sonogram(0, malignant=False)
        PIL.Image.fromarray(grey).save(self.folder / "mass.png")
        self.volume = add_image(read_image(self.folder / "mass.png"), "Synthetic sonogram")
        self.panel.logic.choose(self.volume)
        self.panel.tabs.currentIndex = 1

    def test_from_a_box_to_the_commands_category(self) -> None:
        from bsgi.reading import Geometry, write_nrrd
        from bsgi.tables import read_table, write_table

        marked = np.argwhere(self.truth)
        mask = self._outline(self.section.box_button, marked.min(axis=0), marked.max(axis=0))
        self.press(self.section, self.section.assess_button)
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
        self.assertFalse(self.panel.prediction.is_shown)
        self.press(self.section, self.section.edit_button)
        segment = slicer.util.getModuleWidget("BSGISegment")
        slicer.app.processEvents()
        self.assertEqual((segment.measure.is_shown, segment.lexicon.is_shown), (False, False))
        if slicer.util.mainWindow():
            self.assertEqual(segment.outline.editor.activeEffect().name, "Paint")
        self.press(segment.outline, segment.outline.onward)
        self.press(self.section, self.section.assess_button)
        self.assertEqual(list(self.section.assessments), ["Mass"])

    def _outline(self, button: object, *pixels: np.ndarray) -> np.ndarray:
        self.press(self.section, button)
        for row, column in pixels:
            self.section.picker.node.AddControlPointWorld([-float(column), -float(row), 0.0])
        slicer.app.processEvents()
        self.assertFalse(slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"))
        logic = self.panel.logic
        mask = segment_mask(logic.segmentation, logic.chosen_ids()[0], self.volume)
        self.assertGreater(2 * (mask & self.truth).sum() / (mask.sum() + self.truth.sum()), 0.9)
        return mask
