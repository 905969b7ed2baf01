"""A 2D volume, or one slice of a stack, and its way to and from the world and a segmentation's own grid."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from bsgi.errors import InputError
from bsgi.reading import Geometry, Image, View, as_view
from bsgi_slicer.scene.records import Node, read_record
from bsgi_slicer.scene.views import heatmaps_of, parts_of, view_from_node
from bsgi_slicer.scene.volumes import geometry_of, image_axes, is_planar

Slice = tuple[int, int]  # the axis across it (0 for i, 1 for j, 2 for k), and its index on that axis


@dataclass(frozen=True)
class Plane:
    """Plane coordinates are (row, column, slices off the plane)."""

    volume: Node
    axis: int
    index: int

    @classmethod
    def of(cls, volume: Node | None, chosen: Slice | None = None) -> "Plane":
        if volume is None or volume.GetImageData() is None:
            raise InputError(_("Choose an image."))
        if is_planar(volume):
            return cls(volume, 3 - sum(image_axes(volume)), 0)
        if chosen is None:
            raise InputError(_("{name} is a 3D volume. Click a lesion in a slice view.").format(name=volume.GetName()))
        if not (chosen[0] in range(3) and chosen[1] in range(volume.GetImageData().GetDimensions()[chosen[0]])):
            raise InputError(_("That slice is outside {name}.").format(name=volume.GetName()))
        return cls(volume, *chosen)

    @classmethod
    def through(cls, volume: Node | None, world: np.ndarray, slice_node: Node) -> "Plane":
        """The plane of a click at `world` in a slice view."""
        if volume is None or volume.GetImageData() is None or is_planar(volume):
            return cls.of(volume)
        to_ijk = np.linalg.inv(_to_world(volume) @ _ijk_to_ras(volume))
        normal = slicer.util.arrayFromVTKMatrix(slice_node.GetSliceToRAS())[:3, 2]
        cosines = np.abs(to_ijk[:3, :3] @ normal) / np.linalg.norm(to_ijk[:3, :3], axis=1)
        if cosines.max() < 0.999:
            raise InputError(_("This view cuts the slices at an angle. Choose Rotate to volume plane in its bar."))
        axis = int(cosines.argmax())
        return cls.of(volume, (axis, round(transformed(to_ijk, world)[axis])))

    @property
    def axes(self) -> list[int]:
        """Which of i, j and k run along the rows, along the columns, and across the plane."""
        return [*(axis for axis in (2, 1, 0) if axis != self.axis), self.axis]

    @property
    def shape(self) -> tuple[int, int]:
        size = self.volume.GetImageData().GetDimensions()
        return size[self.axes[0]], size[self.axes[1]]

    @property
    def state(self) -> tuple[object, ...]:
        """Changes with the pixels, their geometry and what is known about them, but not with the node's outlines."""
        volume = self.volume
        images = [each.GetImageData() for each in (volume, *parts_of(volume), *heatmaps_of(volume))]
        records = [(name, volume.GetAttribute(name)) for name in volume.GetAttributeNames()]
        times = [image.GetMTime() for image in images if image]
        return self, times, records, volume.GetName(), _ijk_to_ras(volume).tobytes()

    def projection_of(self, view: View) -> str:
        """The one that the user chose, if `view` has it."""
        chosen = read_record(self.volume, "Projection")
        return chosen if chosen and len(view.heads) == 2 else view.main_projection

    def view(self) -> View:
        if is_planar(self.volume):
            return view_from_node(self.volume)
        voxels = slicer.util.arrayFromVolume(self.volume).take(self.index, 2 - self.axis)
        whole, matrix = geometry_of(self.volume), np.diag([-1, -1, 1, 1]) @ _ijk_to_ras(self.volume) @ self._to_ijk()
        spacing = whole.spacing_mm and tuple(whole.spacing_mm[2 - axis] for axis in self.axes[:2])
        direction = np.reshape(whole.direction, (3, 3))[:, [self.axes[1], self.axes[0], self.axis]]
        geometry = Geometry(spacing, tuple(matrix[:3, 3].tolist()), tuple(direction.ravel().tolist()))
        name = _("{name}, slice {index}").format(name=self.volume.GetName(), index=self.index)
        grey = voxels if voxels.ndim == 2 else voxels[..., :3].mean(axis=2)
        return as_view(Image(grey, geometry, name), may_be_counts=True)

    def to_world(self) -> np.ndarray:
        return _to_world(self.volume) @ _ijk_to_ras(self.volume) @ self._to_ijk()

    def point_at(self, world: np.ndarray) -> np.ndarray:
        return transformed(np.linalg.inv(self.to_world()), world)

    def read_segment(self, segmentation: Node, segment_id: str) -> np.ndarray:
        """A segment's value at the middle of each pixel. Unlike Slicer's export, this adds no node to the scene."""
        segment, mask = segmentation.GetSegmentation().GetSegment(segment_id), np.zeros(self.shape, bool)
        name = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
        if segment.GetRepresentation(name) is None:
            segmentation.CreateBinaryLabelmapRepresentation()
        labelmap = segment.GetRepresentation(name)
        if labelmap is None or labelmap.IsEmpty():
            return mask
        voxels, to_voxels = _voxels(labelmap), self._to_voxels(segmentation, labelmap)
        corners = transformed(np.linalg.inv(to_voxels), _corners(np.zeros(3), voxels.shape))
        pixels = _lattice(corners[:, :2], self.shape)
        at = _nearest(transformed(to_voxels, np.pad(pixels, ((0, 0), (0, 1)))))
        inside = ((at >= 0) & (at < voxels.shape)).all(axis=1)
        mask[tuple(pixels[inside].T)] = voxels[tuple(at[inside].T)] == segment.GetLabelValue()
        return mask

    def draw(self, mask: np.ndarray, segmentation: Node, labelmap: Node) -> int:
        """Set the voxels of an empty `labelmap` whose middles lie in `mask`, and return their number."""
        voxels, to_voxels = _voxels(labelmap), self._to_voxels(segmentation, labelmap)
        to_plane, (rows, columns) = np.linalg.inv(to_voxels), np.nonzero(mask)
        if not rows.size:
            return 0
        # Voxels that are thicker than the slice would otherwise all miss it.
        half = max(1.0, np.abs(to_plane[2, :3]).sum()) / 2
        box = _corners(
            np.array([rows.min(), columns.min(), 0.5 - half]), (rows.max() + 1, columns.max() + 1, half + 0.5)
        )
        at = _lattice(transformed(to_voxels, box), voxels.shape)
        points = transformed(to_plane, at)
        pixels = _nearest(points[:, :2])
        inside = (np.abs(points[:, 2] + 1e-6) < half) & ((pixels >= 0) & (pixels < mask.shape)).all(axis=1)
        inside[inside] = mask[tuple(pixels[inside].T)]
        voxels[tuple(at[inside].T)] = 1
        labelmap.Modified()
        return int(inside.sum())

    def set_segment(self, segmentation: Node, segment_id: str, mask: np.ndarray) -> None:
        """Replace a whole segment, without the editor."""
        labelmap, placement = (
            slicer.vtkOrientedImageData(),
            np.linalg.solve(_to_world(segmentation), _to_world(self.volume)),
        )
        labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(placement @ _ijk_to_ras(self.volume)))
        extent = list(self.volume.GetImageData().GetExtent())
        extent[2 * self.axis : 2 * self.axis + 2] = self.index, self.index
        labelmap.SetExtent(extent)
        labelmap.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        _voxels(labelmap)[...] = np.expand_dims(mask.T, self.axis)
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        logic.SetBinaryLabelmapToSegment(labelmap, segmentation, segment_id, logic.MODE_REPLACE)

    def _to_ijk(self) -> np.ndarray:
        matrix = np.eye(4)[:, [*self.axes, 3]]
        matrix[self.axis, 3] = self.index
        return matrix

    def _to_voxels(self, segmentation: Node, labelmap: Node) -> np.ndarray:
        """From plane coordinates to indices of `_voxels(labelmap)`."""
        placement = vtk.vtkMatrix4x4()
        labelmap.GetImageToWorldMatrix(placement)
        matrix = np.linalg.solve(_to_world(segmentation) @ slicer.util.arrayFromVTKMatrix(placement), self.to_world())
        matrix[:3, 3] -= labelmap.GetExtent()[::2]
        return matrix


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def _nearest(points: np.ndarray) -> np.ndarray:
    """Half-way points all go the same way, whatever rounding has done to them."""
    return np.floor(points + 0.5 + 1e-6).astype(int)


def _corners(start: np.ndarray, stop: tuple[float, ...]) -> np.ndarray:
    return np.array(list(product(*zip(start, stop, strict=True)))) - 0.5


def _lattice(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Every index of an array of this shape in the box round `corners`."""
    low, high = (np.floor(ends).clip(0, shape).astype(int) for ends in (corners.min(axis=0), corners.max(axis=0) + 2))
    return np.indices(high - low).reshape(len(shape), -1).T + low


def _voxels(labelmap: Node) -> np.ndarray:
    """A view of the voxels as (i, j, k)."""
    return vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1]).T


def _ijk_to_ras(volume: Node) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _to_world(node: Node) -> np.ndarray:
    matrix, parent = vtk.vtkMatrix4x4(), node.GetParentTransformNode()
    if parent is not None and not parent.IsTransformToWorldLinear():
        raise InputError(_("{name} is warped by a transform. Harden the transform first.").format(name=node.GetName()))
    if parent is not None:
        parent.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)
