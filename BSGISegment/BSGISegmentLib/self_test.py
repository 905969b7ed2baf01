"""BSGISegment's self-tests. They drive the real effect and panel, in desktop Slicer or on the test host."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from bsgi.reading import read_mask, read_view
from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.scene.loading import load_views
from bsgi_slicer.scene.segments import outlines_of, segment_masks
from bsgi_slicer.self_test import SelfTest


def click(volume: Any, ijk: tuple[float, float, float], view_name: str = "Red") -> None:
    """Press and release the left button over a voxel, as the mouse would."""
    view, to_ras = slicer.app.layoutManager().sliceWidget(view_name), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(to_ras)
    world = slicer.util.arrayFromVTKMatrix(to_ras) @ (*ijk, 1)
    if transform := volume.GetParentTransformNode():
        world = slicer.util.arrayFromTransformMatrix(transform, True) @ world
    x, y = np.linalg.solve(slicer.util.arrayFromVTKMatrix(view.mrmlSliceNode().GetXYToRAS()), world)[:2]
    interactor = view.sliceView().interactor()
    interactor.SetEventPosition(round(x), round(y))
    interactor.InvokeEvent(vtk.vtkCommand.LeftButtonPressEvent)
    interactor.InvokeEvent(vtk.vtkCommand.LeftButtonReleaseEvent)


class BSGISegmentTest(SelfTest):
    def setUp(self) -> None:
        super().setUp()
        self.panel = self.open("BSGISegment")

    def tearDown(self) -> None:
        self.panel.outline.editor.setActiveEffect(None)
        super().tearDown()

    def test_click_slide_apply_and_undo_give_the_commands_mask(self) -> None:
        row, volume, expected = self._analysed_lesion()
        editor = self.panel.outline.editor
        editor.setActiveEffectByName("BSGI lesion")
        tool = editor.activeEffect().self().tool
        centre = round(float(row["centre_row"])), round(float(row["centre_column"]))
        if slicer.app.layoutManager():
            click(volume, (centre[1], centre[0], 0))
        else:
            tool.pick(*centre)
        usual = tool.options.level.value
        tool.options.apply.click()
        np.testing.assert_array_equal(self._masks(volume), [expected])

        tool.options.level.value = 0.7
        np.testing.assert_array_equal(self._masks(volume), [expected], "the slider only previews")
        tool.options.apply.click()
        (tighter,) = self._masks(volume)
        self.assertTrue(0 < tighter.sum() < expected.sum() and not (tighter & ~expected).any())
        editor.undo()
        np.testing.assert_array_equal(self._masks(volume), [expected])
        editor.undo()
        self.assertFalse(np.any(self._masks(volume)))
        tool.options.level.value = usual

    def test_export_has_the_commands_measurements_and_reads_back(self) -> None:
        row, volume, expected = self._analysed_lesion()
        self.press(self.panel.outline, self.panel.outline.all_views)
        export = self.panel.export
        export.folder.currentPath, export.dicom.checked = str(self.folder), True
        self.press(export, export.export)
        (out,) = self.folder.glob("outlines*")
        exported = self.rows(out / "lesions.csv")[0]
        for name in set(exported) & set(row) - {"source", "paired_source"}:
            if exported[name] != row[name]:  # the job's Python may round the last digit otherwise
                np.testing.assert_allclose(float(exported[name]), float(row[name]), rtol=1e-9, err_msg=name)
        for name in ("outlines.seg.nrrd", "outlines.dcm"):
            export.file.currentPath = str(out / name)
            self.press(export, export.load)
            np.testing.assert_array_equal(self._masks(volume)[0], expected)

        self.save_and_reload()
        lesion = next(iter(self.panel.logic.results(self.panel.logic.volume).lesions.values()))
        self.assertAlmostEqual(lesion["tbr_max"], float(row["tbr_max"]))

    def test_in_slicers_own_editor_an_outline_belongs_to_the_source_that_it_was_drawn_on(self) -> None:
        self.open("BSGIDetect").logic.load()
        right, left, other = (slicer.util.getNode(name) for name in ("R MLO", "L CC", "L MLO"))
        editor = slicer.qMRMLSegmentEditorWidget()
        editor.setMRMLSegmentEditorNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode"))
        editor.setMRMLScene(slicer.mrmlScene)
        first = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        editor.setSegmentationNode(first)
        first.SetReferenceImageGeometryParameterFromVolumeNode(right)  # as Slicer does for the first source
        try:
            for source in (left, other):
                editor.setSourceVolumeNode(source)
                slicer.app.processEvents()
                self.assertIs(editor.segmentationNode(), outlines_of(source), "also for Paint and the other effects")
                editor.setActiveEffectByName("BSGI lesion")
                self.assertTrue(editor.activeEffect().self().tool.apply())
        finally:
            editor.setActiveEffect(None)
            editor.setMRMLSegmentEditorNode(None)
            editor.deleteLater()
        self.assertEqual((outlines_of(right), outlines_of(left)), (None, first))
        for view in (left, other):
            [lesion] = self.panel.logic.results(view).lesions.values()
            self.assertGreater(lesion["tbr_mean"], 1.3)
        for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
            is_drawn = first.GetDisplayNode().IsDisplayableInView(f"vtkMRMLSliceNode{layers.GetLayoutName()}")
            self.assertEqual(is_drawn, layers.GetBackgroundVolumeID() == left.GetID())

    def test_looking_at_views_leaves_no_nodes_and_reload_no_contours(self) -> None:
        views = self.open("BSGIDetect").logic.load()
        left = slicer.util.getNode("L CC")
        for view in (*views, left):
            hand_over("BSGISegment", view)
            slicer.app.processEvents()
        names = {each.GetName() for each in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")}
        self.assertEqual(names - {"L CC background"}, {"L CC lesions"})
        if not slicer.util.mainWindow():
            return
        self.assert_laid_out(self.panel)
        contours = len(self.drawn("vtkActor2D"))
        slicer.util.reloadScriptedModule("BSGISegment")
        self.panel = self.open("BSGISegment")
        slicer.app.processEvents()
        self.assertEqual(len(self.drawn("vtkActor2D")), contours)
        self.open("BSGIDetect")
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"), [])

    def _analysed_lesion(self) -> tuple[dict[str, str], Any, np.ndarray]:
        """The command's row and mask for the clearest first lesion of a few simulated patients, and its open view."""
        study, out = self.folder / "study", self.folder / "command"
        self.assertEqual(self.command("simulate", "--patients", 3, "--seed", 3, "--out", study), 0)
        self.assertEqual(self.command("analyze", study, "--out", out, "--steps", "segment"), 0)
        firsts = [each for each in self.rows(out / "lesions.csv") if each["rank"] == "1"]
        row = max(firsts, key=lambda each: float(each["tbr_mean"]))
        path = next(study.rglob(Path(row["source"]).name))
        view = read_view(path)
        nodes = load_views(sorted(study.rglob(f"{view.patient}*.dcm"))).wait().nodes
        volume = next(node for node in nodes if node.GetName().startswith(f"{view.side} {view.view}"))
        self.panel.receive(volume)
        return row, volume, read_mask(out / row["mask"], view)

    def _masks(self, volume: Any) -> list[np.ndarray]:
        return [mask for _name, mask in segment_masks(self.panel.logic.segmentation, volume)]
