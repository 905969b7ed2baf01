"""BSGIDetect's self-tests. They drive the real panel, in desktop Slicer or on the test host."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer

from bsgi.reading import Geometry, read_image, read_mask, read_view
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.scene.display import current_views
from bsgi_slicer.scene.segments import add_segment, add_segmentation
from bsgi_slicer.scene.views import detection_of, heatmap_of, view_from_node, whole_of
from bsgi_slicer.scene.volumes import add_volume, geometry_of, image_from_node
from bsgi_slicer.self_test import SelfTest
from BSGIDetectLib.results import result_of

NAMES = ["R CC", "L CC", "R MLO", "L MLO"]


class BSGIDetectTest(SelfTest):
    def setUp(self) -> None:
        super().setUp()
        self.panel = self.open("BSGIDetect")

    def test_dicom_to_heatmaps_equals_the_command(self) -> None:
        study, out = self._demo_files(), self.folder / "command"
        self.load_dicom(study)
        nodes = self._run()
        self.assertEqual([node.GetName() for node in nodes], NAMES)
        self.assertEqual(self.command("analyze", study, "--out", out, "--steps", "detect,heatmap"), 0)

        views = {f"{row['side']} {row['view']}": row for row in self.rows(out / "views.csv")}
        for node in nodes:
            row, result = views[node.GetName()], result_of(node) or {}
            self.assertAlmostEqual(result["score"], float(row["score"]), places=6)
            projections = [each for each in self.rows(out / "projections.csv") if each["source"] == row["source"]]
            self.assertEqual(len(projections), 4)
            for each in projections:
                self.assertAlmostEqual(result["projection_scores"][each["projection"]], float(each["score"]), places=6)
                ours = heatmap_of(node, each["projection"])
                theirs = slicer.util.loadVolume(str(out / each["heatmap"]), {"show": False})
                np.testing.assert_allclose(image_from_node(ours).pixels, image_from_node(theirs).pixels, atol=1e-6)
                self.assertEqual(geometry_of(ours), geometry_of(theirs))
                self.assertEqual(geometry_of(ours), read_view(row["source"]).geometry)
        breasts = {row["side"]: float(row["score"]) for row in self.rows(out / "breasts.csv")}
        np.testing.assert_allclose([row.score for row in self.panel.results.rows], [breasts["R"], breasts["L"]], 1e-6)
        self.assertIn("simulated", self.panel.run.chooser.summary.text)
        self._assert_shown([(node, heatmap_of(node)) for node in nodes])

    def test_scores_come_before_heatmaps_and_rows_select_views(self) -> None:
        self.press(self.panel.study, self.panel.study.demo_button)
        nodes, results, seen = self.panel.logic.views(), self.panel.results, []
        self.panel.run.run_button.click()
        job = self.panel.run.status.job
        job.on_part(lambda _part: seen.append((len(results.rows), sum(bool(heatmap_of(each)) for each in nodes))))
        job.wait()
        self.assertEqual(seen, [(2, count) for count in range(5)])

        left_mlo = results.rows[1].children[1]
        results.select(left_mlo.children[1])
        self._assert_shown([(slicer.util.getNode("L MLO bottom"), heatmap_of(nodes[3], "bottom"))])
        results.select(left_mlo.children[3])
        self._assert_shown([(slicer.util.getNode("L MLO geometric mean"), heatmap_of(nodes[3], "geometric_mean"))])
        results.opacity.value = 0.25
        results.select(results.rows[0])
        self._assert_shown([(node, heatmap_of(node)) for node in nodes[::2]], opacity=0.25)

    def test_results_survive_saving_and_nothing_survives_closing(self) -> None:
        empty = _scene_contents()
        self.press(self.panel.study, self.panel.study.demo_button)
        self.panel.results.opacity.value = 0.35
        before = _findings(self._run())
        self.save_and_reload()
        self.assertEqual(self.panel.results.opacity.value, 0.35)
        self.assertEqual(len(self.panel.results.rows), 2)
        np.testing.assert_equal(_findings(self.panel.logic.views()), before)

        volumes = _scene_contents()["vtkMRMLVolumeNode"]
        np.testing.assert_equal(_findings(self._run()), before)
        self.assertEqual(_scene_contents()["vtkMRMLVolumeNode"], volumes)
        self.panel.run.run_button.click()
        slicer.mrmlScene.Clear(0)
        start_job("os:getpid").wait()  # by now the closed scene's job has had its chance
        self.assertEqual(_scene_contents(), empty)
        self.assertEqual((self.panel.results.rows, self.panel.run.status.busy), ([], False))

    def test_a_corrected_side_regroups_the_breasts_and_reaches_the_report(self) -> None:
        with self.answering(self._demo_files()):
            self.press(self.panel.study, self.panel.study.folder_button)
        nodes = self._run()
        _choose(self.panel.study.table.control(nodes[0], "Side"), "L")
        self.assertEqual(self.panel.results.rows, [])
        self._run()
        self.assertEqual([len(row.children) for row in self.panel.results.rows], [1, 3])

        self.panel.run.reports.currentPath = str(self.folder / "reports")
        self.press(self.panel.results, self.panel.results.report_button)
        (report,) = self.opened
        self.assertIn("research use", report.read_text(encoding="utf-8"))
        breasts = {row["side"]: float(row["score"]) for row in self.rows(report.with_name("breasts.csv"))}
        np.testing.assert_allclose([row.score for row in self.panel.results.rows], [breasts["R"], breasts["L"]], 1e-6)

    def test_any_2d_volume_gets_a_heatmap_on_its_own_grid_or_a_reason(self) -> None:
        rows, columns = np.indices((48, 80))
        breast = 40.0 * (((rows - 24) / 23) ** 2 + (columns / 76) ** 2 < 1)
        spot = 160 * np.exp(-(((rows - 11) * 3.0) ** 2 + ((columns - 12) * 2.0) ** 2) / (2 * 5.0**2))
        counts = np.random.default_rng(0).poisson(breast + spot).astype(np.uint16)
        geometry = Geometry((3.0, 2.0), (10.0, -20.0, 5.0))
        node, blank = add_volume(counts, geometry, "Spot"), add_volume(0 * counts, geometry, "Blank")
        for each in (node, blank):
            slicer.app.processEvents()
            _choose(self.panel.study.volume, each.GetID())
        self._run()
        self.assertEqual([row.score is None for row in self.panel.results.rows], [False, True])
        self.assertIn("blank", self.panel.results.flags.text.lower())

        self.save_and_reload()
        heatmap = image_from_node(heatmap_of(slicer.util.getNode("Spot")))
        self.assertEqual(heatmap.geometry, geometry)
        peak = np.unravel_index(heatmap.pixels.argmax(), heatmap.pixels.shape)
        np.testing.assert_allclose(peak, (11, 12), atol=2)

    def test_labels_and_outlines_become_a_training_table(self) -> None:
        nodes = self.panel.logic.load(self._demo_files())
        section, table = self.panel.labels, self.folder / "cases.csv"
        outline = np.zeros(view_from_node(nodes[0]).heads[0].shape, bool)
        outline[20:25, 30:34] = True
        add_segment(add_segmentation(nodes[0], "Outlines"), nodes[0], outline, "Lesion")
        section.cases.currentPath = str(table)
        for labels in (("0", "0"), ("1", "0")):
            for node, label in zip(nodes, labels, strict=False):
                _choose(section.table.control(node, "Label"), label)
            self.press(section, section.add_button)

        positive, negative = sorted(self.rows(table), key=lambda row: row["label"], reverse=True)
        self.assertEqual((positive["label"], negative["label"], negative["mask"]), ("1", "0", ""))
        image = read_image(table.parent / positive["image"])
        np.testing.assert_array_equal(image.pixels, image_from_node(nodes[0]).pixels)
        np.testing.assert_array_equal(read_mask(table.parent / positive["mask"], image), outline)

    def test_training_shows_its_loss_and_its_model_is_then_used(self) -> None:
        self.assertEqual(self.command("simulate", "--patients", 10, "--seed", 1, "--out", self.folder / "cases"), 0)
        section = self.panel.training
        section.cases.currentPath = str(self.folder / "cases" / "cases.csv")
        section.out.currentPath = str(self.folder / "our model")
        section.epochs.value = section.folds.value = 1
        self.press(section, section.train_button)
        self.assertTrue(all(loss > 0 for line in section.plot.lines.values() for loss in line.values()))
        self.assertTrue(section.plot.lines)
        self.press(section, section.report_button)
        self.assertTrue(self.opened[0].is_file())

        self.press(self.panel.study, self.panel.study.demo_button)
        result = result_of(self._run()[0]) or {}
        self.assertEqual(result["model"]["checksum"], self.panel.run.chooser.card().checksum)
        self.assertEqual(Path(result["settings"]["model"]).name, "our model")

    def test_other_gamma_studies_are_left_to_slicers_own_loader(self) -> None:
        import pydicom

        study = self._demo_files()
        for path in study.iterdir():
            file = pydicom.dcmread(path)
            for element in list(file):
                if element.VR == "SQ" or element.keyword.endswith(
                    ("Laterality", "ViewPosition", "ImageID", "Comments")
                ):
                    del file[element.tag]
            file.BodyPartExamined, file.ProtocolName, file.Manufacturer = "CHEST", "Bone", "A general camera"
            file.StudyDescription = file.SeriesDescription = "Bone scan, breast cancer"
            file.SOPInstanceUID = pydicom.uid.generate_uid()  # Slicer remembers the tags of a UID that it has seen
            file.save_as(path)
        self.assertEqual(len(self.panel.logic.load(study)), 4, "BSGI can read these files")
        slicer.mrmlScene.Clear(0)
        self.load_dicom(study)
        self.assertEqual(self.panel.logic.views(), [])
        self.excuse_log()  # Slicer's own loader warns of every NM file

    def test_a_study_is_filed_by_patient_and_its_parts_under_their_views(self) -> None:
        self.press(self.panel.study, self.panel.study.demo_button)
        views, hierarchy = self._run(), slicer.mrmlScene.GetSubjectHierarchyNode()
        for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
            parent = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(volume))
            if volume in views:
                self.assertEqual(hierarchy.GetItemName(hierarchy.GetItemParent(parent)), view_from_node(volume).patient)
            else:
                self.assertIs(hierarchy.GetItemDataNode(parent), whole_of(volume))

    def test_the_panel_is_whole_on_a_second_visit_and_bars_go_with_their_heatmaps(self) -> None:
        self.open("BSGIReceptor")
        self.open("BSGIDetect")
        self.press(self.panel.study, self.panel.study.demo_button)
        views = self._run()
        self.assert_laid_out(self.panel)
        self.assertEqual([each.is_shown for each in (self.panel.results, self.panel.mri)], [True, False])
        if manager := slicer.app.layoutManager():
            self.assertEqual(self.colour_bars(), ["Lesion"])
            manager.sliceWidget("Red").mrmlSliceCompositeNode().SetForegroundVolumeID(None)
            self.assertEqual(self.colour_bars(), [])
            self.panel.logic.show(views)
            self.assertEqual(self.colour_bars(), ["Lesion"])
            manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutThreeByThreeSliceView)
            self.panel.logic.show([*views, *views])  # in views that are newer than the bars
            self.assertEqual([self.colour_bars(name) for name in current_views()[:8]], [["Lesion"]] * 8)

    def test_scores_that_come_late_leave_the_views_to_the_image_chosen_since(self) -> None:
        self.press(self.panel.study, self.panel.study.demo_button)
        views = self.panel.logic.views()
        other = add_volume(np.ones((32, 32), np.float32), geometry_of(views[0]), "Another patient")
        self.panel.run.run_button.click()
        hand_over("BSGIReceptor", other)
        self.panel.run.status.job.wait()
        self.assertTrue(all(map(result_of, views)))
        if slicer.util.mainWindow():
            self.assertIs(self.in_red_view()[0], other)
            self.open("BSGIDetect")
            self.assertEqual([self.in_red_view()[0], self.colour_bars()], [views[0], ["Lesion"]])

    def _demo_files(self) -> Path:
        from bsgi.analysis import write_demo_study

        write_demo_study(self.folder / "study")
        return self.folder / "study"

    def _run(self) -> list[Any]:
        slicer.app.processEvents()
        self.press(self.panel.run, self.panel.run.run_button)
        return self.panel.logic.views()

    def _assert_shown(self, layers: list[tuple[Any, Any]], opacity: float = 0.6) -> None:
        if (manager := slicer.app.layoutManager()) is None:
            return
        views = [manager.sliceWidget(name).mrmlSliceCompositeNode() for name in current_views()]
        shown = [(each.GetBackgroundVolumeID(), each.GetForegroundVolumeID()) for each in views]
        self.assertEqual(shown, [(volume.GetID(), heatmap.GetID()) for volume, heatmap in layers])
        self.assertEqual({each.GetForegroundOpacity() for each in views}, {opacity})


def _choose(box: Any, value: str) -> None:
    box.setCurrentIndex(box.findData(value))


def _findings(nodes: list[Any]) -> list[Any]:
    return [(result_of(node), vars(detection_of(node)), view_from_node(node).heads) for node in nodes]


def _scene_contents() -> dict[str, int]:
    kinds = ("vtkMRMLVolumeNode", "vtkMRMLVolumeDisplayNode", "vtkMRMLColorLegendDisplayNode")
    return {kind: slicer.mrmlScene.GetNumberOfNodesByClass(kind) for kind in kinds}
