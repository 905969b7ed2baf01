"""Write outlines as Slicer's segmentation file. `bsgi.reading.read_segments` reads it back."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bsgi.errors import InputError
from bsgi.reading import Geometry, Segment, write_nrrd

COLOURS = ((0.0, 0.75, 0.85), (0.45, 0.85, 0.3), (0.85, 0.45, 0.9), (0.35, 0.55, 1.0))  # none is a heatmap's


def write_seg_nrrd(path: str | Path, segments: Sequence[Segment], geometry: Geometry) -> None:
    """Write named 2D masks, which may overlap, on the grid of `geometry`. The name should end in `.seg.nrrd`."""
    layers = stacked(path, segments)
    metadata = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, segment in enumerate(segments):
        fields = {
            "ID": f"Segment_{index + 1}",
            "Name": " ".join(segment.name.split()),  # a header value is one line
            "Layer": index,
            "LabelValue": 1,
            "Color": " ".join(map(str, COLOURS[index % len(COLOURS)])),
            "Extent": f"0 {layers.shape[2] - 1} 0 {layers.shape[1] - 1} 0 0",
        }
        metadata |= {f"Segment{index}_{key}": str(value) for key, value in fields.items()}
    write_nrrd(Path(path), layers if len(segments) > 1 else layers[..., 0], geometry, metadata)


def stacked(path: str | Path, segments: Sequence[Segment]) -> np.ndarray:
    """(1, rows, columns, segments) of 0 and 1, for writing to `path`."""
    if not segments:
        raise InputError(f"{path} was not written: there is no outline.")
    if len({segment.mask.shape for segment in segments}) > 1 or segments[0].mask.ndim != 2:
        raise InputError(f"{path} was not written: the masks must be 2D, and have one shape.")
    return np.stack([segment.mask != 0 for segment in segments], axis=-1)[None].astype(np.uint8)
