"""The effect's preview: contours and ranks drawn over the slice views. Nothing of it is in the scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from BSGISegmentLib.plane import Plane, transformed

CHOSEN, OTHER = (1.0, 0.9, 0.1), (0.55, 0.8, 1.0)


@dataclass(frozen=True, eq=False)
class Figure:
    contour: np.ndarray  # (steps, 2, 2), in rows and columns
    chosen: bool = False
    label: str = ""


class Overlay:
    def __init__(self, effect: Any) -> None:
        self._effect = effect
        self._plane: Plane | None = None
        self.figures: Sequence[Figure] = ()
        self._pens: dict[Any, list[_Pen]] = {}

    def show(self, plane: Plane | None, figures: Sequence[Figure]) -> None:
        self._plane, self.figures = plane, figures
        if layout := slicer.app.layoutManager():
            for name in layout.sliceViewNames():
                self.redraw(layout.sliceWidget(name))

    def redraw(self, view: Any) -> None:
        to_xy = self._to_xy(view)
        figures = self.figures if to_xy is not None else ()
        if not figures and view not in self._pens:
            return
        pens = self._pens.setdefault(view, [])
        while len(pens) < len(figures):
            pens.append(_Pen())
            for actor in pens[-1].actors:
                self._effect.addActor2D(view, actor)
        for pen, figure in zip(pens, figures, strict=False):
            pen.draw(figure, to_xy)
        for pen in pens[len(figures) :]:
            for actor in pen.actors:
                actor.VisibilityOff()
        self._effect.scheduleRender(view)

    def remove(self) -> None:
        for view, pens in self._pens.items():
            for actor in (actor for pen in pens for actor in pen.actors):
                self._effect.removeActor2D(view, actor)
            self._effect.scheduleRender(view)
        self._plane, self.figures, self._pens = None, (), {}

    def _to_xy(self, view: Any) -> Any:
        """From the plane to a view's pixels; None if the view shows another image or another slice."""
        layers = view.mrmlSliceCompositeNode()
        if self._plane is None or not self.figures or not shows(layers, self._plane.volume):
            return None
        xy_to_world = slicer.util.arrayFromVTKMatrix(view.mrmlSliceNode().GetXYToRAS())
        to_plane = np.linalg.solve(self._plane.to_world(), xy_to_world)
        width, height, _depth = view.mrmlSliceNode().GetDimensions()
        off_plane = transformed(to_plane, np.array([(0, 0, 0), (width, 0, 0), (0, height, 0)]))[:, 2]
        return np.linalg.inv(to_plane) if np.abs(off_plane).max() <= 0.501 else None


def shows(layers: Any, volume: Any) -> bool:
    return volume.GetID() in (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID())


class _Pen:
    def __init__(self) -> None:
        self._lines, mapper = vtk.vtkPolyData(), vtk.vtkPolyDataMapper2D()
        mapper.SetInputData(self._lines)
        self.actors = (vtk.vtkActor2D(), vtk.vtkTextActor())
        self.actors[0].SetMapper(mapper)
        text = self.actors[1].GetTextProperty()
        text.SetFontSize(15)
        text.BoldOn()
        text.ShadowOn()

    def draw(self, figure: Figure, to_xy: np.ndarray) -> None:
        xy = transformed(to_xy, np.pad(figure.contour.reshape(-1, 2), ((0, 0), (0, 1)))) * (1, 1, 0)
        points, cells = vtk.vtkPoints(), vtk.vtkCellArray()
        points.SetData(numpy_to_vtk(xy, deep=True))
        cells.SetData(2, numpy_to_vtkIdTypeArray(np.arange(len(xy), dtype=np.int64), deep=True))
        self._lines.SetPoints(points)
        self._lines.SetLines(cells)
        (line, label), colour = self.actors, CHOSEN if figure.chosen else OTHER
        line.GetProperty().SetColor(colour)
        line.GetProperty().SetLineWidth(2.5 if figure.chosen else 1.2)
        line.VisibilityOn()
        label.SetInput(figure.label)
        label.GetTextProperty().SetColor(colour)
        label.SetPosition(*xy[(xy[:, 0] + xy[:, 1]).argmax(), :2] + 2)
        label.SetVisibility(bool(figure.label))
