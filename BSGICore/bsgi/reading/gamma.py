"""A planar NM file as one photopeak image a head, each as it was stored."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import uid

from bsgi.core.flags import Flag
from bsgi.core.image import Geometry, View
from bsgi.errors import InputError
from bsgi.reading.dicom_file import DicomFile
from bsgi.reading.dicom_pixels import is_lossy, rescale, stored_pixels
from bsgi.reading.dicom_values import Elements, items, number, numbers, positive, text, values
from bsgi.reading.header import Header, injection
from bsgi.reading.limits import MAX_GAMMA_VALUES, require_shape
from bsgi.reading.windows import energy_windows, photopeak

_TOMOGRAPHIC_VECTORS = ("RotationVector", "AngularViewVector", "SliceVector")
_TIME_VECTORS = ("PhaseVector", "TimeSliceVector", "RRIntervalVector", "TimeSlotVector")


@dataclass(frozen=True, eq=False)
class Stored:
    """A file's heads before they are aligned. `view` has everything but the pixels."""

    header: Header
    frames: list[np.ndarray]  # for each head, (times, rows, columns), in the stored type unless rescaled
    view: View


def require_planar(path: Path, file: Elements, header: Header) -> None:
    """Refuse what the header alone shows to be no planar emission image."""
    image_type = text(file, "ImageType").upper()
    if "TOMO" in image_type or any(numbers(file, vector) for vector in _TOMOGRAPHIC_VECTORS):
        kind = next((part for part in image_type.split("\\") if "TOMO" in part), "slices or angles")
        raise InputError(f"{path} is tomography ({kind}), and only planar images are read.")
    if "TRANSMISSION" in image_type:
        raise InputError(f"{path} is a transmission image, not an image of uptake.")
    if is_screenshot(file):
        raise InputError(f"{path} is a screenshot, which holds display values. Export the original counts.")
    if header.detectors > 2:
        raise InputError(f"{path} has {header.detectors} detectors, and a breast view has one or two.")
    require_shape(path, header.shape, MAX_GAMMA_VALUES)


def is_screenshot(file: Elements) -> bool:
    """Some cameras store true counts as a secondary capture, but then with more than 8 bits and no colour."""
    if number(file, "SamplesPerPixel") == 3 or re.search("SCREEN|SNAPSHOT", text(file, "ImageType").upper()):
        return True
    return text(file, "SOPClassUID").startswith(uid.SecondaryCaptureImageStorage) and (
        number(file, "BitsAllocated") == 8 or text(file, "BurnedInAnnotation") == "YES"
    )


def read_gamma(path: Path, file: DicomFile, header: Header) -> Stored:
    require_planar(path, file, header)
    window_of, head_of = _frame_owners(path, file, header)
    pixels = stored_pixels(file)
    slope, intercept = rescale(file)
    if scaled := (slope, intercept) != (1, 0):
        pixels = pixels.astype(np.float32) * slope + intercept
    totals = pixels.sum(axis=(1, 2), dtype=np.float64)
    windows = energy_windows(file, sorted(set(window_of.tolist())))
    peak, flags = photopeak(path, file, windows, {w.number: totals[window_of == w.number].sum() for w in windows})
    heads = sorted(set(head_of.tolist()))
    frames = [pixels[(window_of == peak.number) & (head_of == head)] for head in heads]
    if len({len(stack) for stack in frames}) > 1:
        raise InputError(f"{path} is damaged: its two heads have different numbers of frames.")
    if lossy := is_lossy(file):
        flags.append(Flag("lossy_compression", "lossy compression has changed the counts"))
    if scaled:
        flags.append(
            Flag("rescaled", f"values are rescaled (slope {slope:g}, intercept {intercept:g}), so they are not counts")
        )
    details: dict[str, Any] = {
        "image_type": values(file, "ImageType"),
        "frames": header.shape[0],
        "energy_windows": len(windows),
        "rescale": {"slope": slope, "intercept": intercept},
        "parts": [
            {
                "head": header.head or head,
                "window": window.label,
                "counts": float(totals[(window_of == window.number) & (head_of == head)].sum()),
                "used": window is peak,
            }
            for window in windows
            for head in heads
        ],
    }
    dose, injected = injection(file, header.acquired)
    view = View(
        heads=(),
        geometry=Geometry(header.spacing_mm),
        are_counts=not (scaled or lossy or pixels.min() < 0),
        duration_s=_duration_s(file, len(frames[0])),
        dose_mbq=dose,
        injected=injected,
        thickness_mm=positive(file, "BodyPartThickness"),
        flags=tuple(flags),
        details=details,
    )
    return Stored(header, frames, view)


def _frame_owners(path: Path, file: Elements, header: Header) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's energy window and head, from the index vectors, or else from the standard's order."""
    count = header.shape[0]
    window_vector, head_vector = numbers(file, "EnergyWindowVector"), numbers(file, "DetectorVector")
    windows = len(set(window_vector)) or int(number(file, "NumberOfEnergyWindows") or 1)
    times, spare = divmod(count, windows * header.detectors)
    in_time = any(keyword in file for keyword in _TIME_VECTORS) or "DYNAMIC" in text(file, "ImageType")
    if {len(window_vector), len(head_vector)} - {0, count} or spare or times < 1 or (times > 1 and not in_time):
        raise InputError(
            f"{path} has {count} frames, which its header does not account for with "
            f"{header.detectors} detector(s) and {windows} energy window(s)."
        )
    window_order, head_order, _ = np.indices((windows, header.detectors, times)).reshape(3, -1) + 1
    return np.array(window_vector or window_order, dtype=int), np.array(head_vector or head_order, dtype=int)


def _duration_s(file: Elements, times: int) -> float | None:
    phases = items(file, "PhaseInformationSequence")
    lengths = [(positive(item, "ActualFrameDuration"), positive(item, "NumberOfFramesInPhase")) for item in phases]
    if lengths and all(each and frames for each, frames in lengths):
        return sum((each or 0) * (frames or 0) for each, frames in lengths) / 1000
    each = positive(file, "ActualFrameDuration")
    return each * times / 1000 if each else None
