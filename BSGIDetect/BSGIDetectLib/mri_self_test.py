"""Self-test of the DCE-MRI section, on a simulated exam."""

from typing import Any

import numpy as np
import slicer

from bsgi.errors import InputError
from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.scene.display import show_volume
from bsgi_slicer.scene.segments import segment_masks
from bsgi_slicer.scene.volumes import add_volume
from bsgi_slicer.self_test import SelfTest
from BSGIDetectLib.mri_segments import world_at


class BSGIDetectMRITest(SelfTest):
    def test_a_folder_is_mapped_as_by_the_command(self) -> None:
        exam, section = self._save_exam("pre", "post1", "post2"), self._find()
        self.assertEqual([box.currentData for box in section.series], ["pre.nrrd", "post1.nrrd", "post2.nrrd"])
        self.press(section, section.map_button)
        self.assertEqual(self.command("analyze", self.folder / "exam", "--out", self.folder / "out"), 0)
        by_command = self.rows(self.folder / "out/lesions.csv")[0]
        self.save_and_reload()
        mri = section.mri
        self.assertEqual(section.results.table.rows[0][:2], ["1", "R"])
        self.assertAlmostEqual(mri.record["regions"][0]["ftv_ml"], float(by_command["ftv_ml"]), places=4)
        name, mask = segment_masks(mri.node("regions"), mri.volume)[0]
        self.assertEqual(name, "Region 1 R")
        self.assertGreater(exam.lesions["R"][mask].mean(), 0.8)
        subtraction = slicer.util.arrayFromVolume(mri.node("subtraction1"))
        np.testing.assert_array_equal(subtraction, exam.phases.post1 - exam.phases.pre)

    def test_the_user_chooses_where_the_names_do_not_tell(self) -> None:
        self._save_exam("c", "a", "b")
        section = self._find()
        self.assertIn("do not tell", section.basis.text)
        section.map_button.click()
        self.assertIn("Choose a series", section.status.text)
        for box, name in zip(section.series, "cab", strict=True):
            box.setCurrentIndex(box.findData(f"{name}.nrrd"))
        self.press(section, section.map_button)
        volumes = len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
        self.press(section, section.map_button)
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")), volumes)
        first = section.mri.record["regions"][0]
        self.assertEqual(first["side"], "R")
        if manager := slicer.app.layoutManager():
            axial = manager.sliceWidget("Red").mrmlSliceNode()
            self.assertAlmostEqual(axial.GetSliceOffset(), first["centre_s_mm"], delta=2)
            for shown, bars in (
                ("signal_enhancement_ratio", ["SER"]),
                ("percent_enhancement", ["%"]),
                ("kinetics", []),
            ):
                section.results.shown.setCurrentIndex(section.results.shown.findData(shown))
                self.assertEqual(self.colour_bars(), bars)
        self.assertFalse(section.panel.run.is_shown)
        self.assert_laid_out(section.panel)

    def test_an_exam_is_shown_with_its_own_latest_regions_alone(self) -> None:
        self._save_exam("pre", "post1", "post2")
        section = self._find()
        mri, panel = section.mri, section.panel
        self.press(section, section.map_button)
        mri.use_box(box := section.given.lesions.add_box([world_at(mri.volume, np.full(3, at)) for at in (9, 20)]))
        first, its_regions = mri.volume, mri.node("regions")
        section.folder.currentPath = str((self.folder / "exam").rename(self.folder / "other"))
        self.press(section, section.find_button)
        self.assertEqual(section.results.summary.text.splitlines()[0], "exam post1")
        for _again in range(2):
            self.press(section, section.map_button)
        self.assertFalse(box.GetDisplayVisibility())
        regions, phases = mri.node("regions"), _simulated().phases
        section.given.segments.setCurrentNode(its_regions)
        self.assertIn("another image", section.status.text)
        self.assertEqual([mri.node("regions"), section.given.segments.currentNode()], [regions, regions])
        if not slicer.util.mainWindow():
            return
        mri.use_box(box)
        for volume in (first, mri.volume):
            show_volume(volume)
            self.assertEqual(box.GetDisplayNode().GetVisibility("vtkMRMLSliceNodeRed"), volume is mri.volume)
        mri.use_box(None)
        for volume in (mri.node("subtraction1"), mri.volume):
            show_volume(volume)
            self.assertEqual(self.in_red_view(), [volume, regions])
        show_volume(add_volume(phases.pre, phases.geometry, "T2"))
        self.assertIn(regions, self.in_red_view())
        panel.logic.load()[0]
        self.assertNotIn(regions, self.in_red_view())
        panel.tabs.currentIndex = 1
        self.assertEqual(self.in_red_view(), [mri.volume, regions])

    def test_a_job_that_ends_late_leaves_the_views_to_the_open_module(self) -> None:
        self._save_exam("pre", "post1", "post2")
        section, phases = self._find(), _simulated().phases
        other = add_volume(phases.pre, phases.geometry, "Another patient")
        for tab, part, button in ((1, section, "map_button"), (0, section.panel.study, "demo_button")):
            section.panel.tabs.currentIndex = tab
            getattr(part, button).click()
            hand_over("BSGIReceptor", other)
            part.status.job.wait()
            if slicer.util.mainWindow():
                self.assertIs(self.in_red_view()[0], other)
                self.open("BSGIDetect")
                self.assertIs(self.in_red_view()[0], section.mri.volume if tab else section.logic.views()[0])

    def test_a_model_trained_here_gives_scores_and_a_heatmap(self) -> None:
        self.assertEqual(
            self.command("simulate", "--modality", "mri", "--patients", 12, "--out", self.folder / "in"), 0
        )
        self._save_exam("pre", "post1", "post2")
        section = self._find()
        training = section.training
        training.cases.currentPath = str(self.folder / "in/cases.csv")
        training.out.currentPath = str(self.folder / "model")
        training.epochs.value = 1
        self.press(training, training.train_button)
        self.press(section, section.map_button)
        self.assertIn("score", section.results.summary.text.splitlines()[1])
        self.assertIn("simulated", section.results.summary.text)
        self.assertGreater(slicer.util.arrayFromVolume(section.mri.node("heatmap")).max(), 0)

    def test_volumes_in_the_scene_go_on_to_be_measured(self) -> None:
        phases, section = _simulated().phases, self._open_tab()
        section.source.setCurrentIndex(section.source.findData("scene"))
        section.map_button.click()
        self.assertIn("three different volumes", section.status.text)
        nodes = [add_volume(volume, phases.geometry, "phase") for volume in phases.volumes]
        for selector, node in zip(section.volumes, nodes, strict=True):
            selector.setCurrentNode(node)
        self.press(section, section.map_button)
        self.assertIs(section.mri.volume, nodes[1])
        self.press(section, section.results.measure_button)
        self.assertIs(slicer.util.getModuleWidget("BSGIReceptor").logic.segmentation, section.mri.node("regions"))

    def test_a_click_a_box_and_an_edit_give_the_lesion(self) -> None:
        exam, section = self._save_exam("pre", "post1", "post2"), self._find()
        self.press(section, section.map_button)
        mri, given, voxels = section.mri, section.given, np.argwhere(exam.lesions["R"])
        found, count = mri.record["regions"][0]["ftv_ml"], len(mri.record["regions"])
        given.use_points([world_at(mri.volume, voxels.mean(axis=0))])
        self.assertEqual(segment_masks(mri.node("regions"), mri.volume)[0][0], "Lesion 1")
        self.assertEqual(len(mri.record["regions"]), count)
        self.assertAlmostEqual(mri.record["regions"][0]["ftv_ml"], found, delta=0.1 * found)

        first, last = voxels.min(axis=0) - 2, voxels.max(axis=0) + 2
        given.use_points([world_at(mri.volume, corner) for corner in (first, last)])
        self.assertEqual(len(mri.record["regions"]), count)
        corners = " ".join(map(str, [*first[::-1], *last[::-1]]))
        (self.folder / "box.csv").write_text(f"image,box\nexam,{corners}\n", "utf-8")
        self.assertEqual(self.command("analyze", self.folder / "box.csv", "--out", self.folder / "out"), 0)
        whole = float(self.rows(self.folder / "out/lesions.csv")[0]["ftv_ml"])
        self.save_and_reload()
        self.assertAlmostEqual(mri.record["regions"][0]["ftv_ml"], whole, places=4)

        regions = mri.node("regions")
        half = segment_masks(regions, mri.volume)[0][1]
        half[round(voxels[:, 0].mean()) :] = False
        segment = regions.GetSegmentation().GetNthSegmentID(0)
        slicer.util.updateSegmentBinaryLabelmapFromArray(half.astype(np.uint8), regions, segment, mri.volume)
        slicer.app.processEvents()
        edited = mri.record["regions"][0]["ftv_ml"]
        self.assertLess(edited, 0.7 * whole)
        self.assertIn(f"Right: FTV {edited:.1f} ml", section.results.summary.text)
        section.parameters.set("MRIFTVEnhancement", 900)
        slicer.app.processEvents()
        self.assertEqual(mri.record["regions"][0]["ftv_ml"], 0)
        with self.assertRaisesRegex(InputError, "outside the exam"):
            given.use_points([[1e4, 0, 0]])
        given.picker.start(1, "")
        section.panel.tabs.currentIndex = 0
        self.assertIsNone(given.picker.node)

    def _save_exam(self, *names: str) -> Any:
        from bsgi.reading import write_nrrd

        exam = _simulated()
        for name, volume in zip(names, exam.phases.volumes, strict=True):
            write_nrrd(self.folder / "exam" / f"{name}.nrrd", volume, exam.phases.geometry)
        return exam

    def _open_tab(self) -> Any:
        panel = self.open("BSGIDetect")
        panel.tabs.currentIndex = 1
        return panel.mri

    def _find(self) -> Any:
        section = self._open_tab()
        section.folder.currentPath = str(self.folder / "exam")
        self.press(section, section.find_button)
        return section


def _simulated() -> Any:
    from bsgi.mri import simulate_exam

    return simulate_exam(0, findings={"L": "", "R": "malignant"})
