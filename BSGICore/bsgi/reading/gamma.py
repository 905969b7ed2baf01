"""Read the photopeak frames of each head of a planar NM file. Scatter is never added to them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from bsgi.core.flags import Flag
from bsgi.core.image import Geometry, View
from bsgi.errors import InputError
from bsgi.reading.dicom import measured_values, number, numbers, positive, rescale, text, values
from bsgi.reading.dicom_pixels import is_lossy, stored_pixels
from bsgi.reading.entry import Header
from bsgi.reading.header import injection
from bsgi.reading.limits import MAX_GAMMA_VALUES, require_shape

TECHNETIUM_KEV = 140.5
_SCATTER = re.compile(r"scat|streu|compton|(?<![a-z])sc(?![a-z])", re.IGNORECASE)
_TECHNETIUM = re.compile(r"te[ck]h?nec?[tz]?i|99\W?m|tc\W?99|(?<![a-z])tc(?![a-z])|mibi", re.IGNORECASE)
_TOMOGRAPHIC_VECTORS = ("RotationVector", "AngularViewVector", "SliceVector")
_CORRECTIONS = {"ATTN": "attenuation", "SCAT": "scatter", "DECY": "decay"}  # the camera's own keep counting noise
_TIME_VECTORS = ("PhaseVector", "TimeSliceVector", "RRIntervalVector", "TimeSlotVector")


@dataclass(frozen=True, eq=False)
class StoredHeads:
    """A file's heads before they are aligned. `view` has everything but the pixels."""

    header: Header
    frames: list[np.ndarray]  # for each head, (times, rows, columns), in the stored type unless rescaled
    view: View


@dataclass(frozen=True)
class EnergyWindow:
    number: int
    name: str = ""
    ranges_kev: tuple[tuple[float, float], ...] = ()

    @property
    def label(self) -> str:
        ranges = " and ".join(f"{low:.0f}-{high:.0f} keV" for low, high in self.ranges_kev)
        return " ".join(filter(None, (self.name, ranges))) or f"window {self.number}"

    def holds(self, kev: float) -> bool:
        return any(low <= kev <= high for low, high in self.ranges_kev)


def require_planar(path: Path, file: Dataset, header: Header) -> None:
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


def is_screenshot(file: Dataset) -> bool:
    """Some cameras store true counts as a secondary capture, but then with more than 8 bits and no colour."""
    if number(file, "SamplesPerPixel") == 3 or re.search("SCREEN|SNAPSHOT", text(file, "ImageType").upper()):
        return True
    return text(file, "SOPClassUID").startswith(uid.SecondaryCaptureImageStorage) and (
        number(file, "BitsAllocated") == 8 or text(file, "BurnedInAnnotation") == "YES"
    )


def read_gamma(path: Path, file: Dataset, header: Header) -> StoredHeads:
    require_planar(path, file, header)
    window_of, head_of = _frame_owners(path, file, header)
    stored = stored_pixels(path, file)
    pixels, (slope, intercept) = measured_values(stored, file), rescale(file)
    scaled = pixels is not stored
    if padding := number(file, "PixelPaddingValue"):
        pixels = np.where(stored == padding, 0, pixels)
    totals = pixels.sum(axis=(1, 2), dtype=np.float64)
    windows = _energy_windows(file, sorted(set(window_of.tolist())))
    peak, flags = _photopeak(path, file, windows, {w.number: totals[window_of == w.number].sum() for w in windows})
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
    if corrections := [name for code, name in _CORRECTIONS.items() if code in values(file, "CorrectedImage")]:
        flags.append(Flag("corrected", f"values are corrected for {' and '.join(corrections)}, so they are not counts"))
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
        are_counts=not (scaled or lossy or corrections or pixels.min() < 0),
        duration_s=_duration_s(file, len(frames[0])),
        dose_mbq=dose,
        injected=injected,
        thickness_mm=positive(file, "BodyPartThickness"),
        flags=tuple(flags),
        details=details,
    )
    return StoredHeads(header, frames, view)


def _frame_owners(path: Path, file: Dataset, header: Header) -> tuple[np.ndarray, np.ndarray]:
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


def _duration_s(file: Dataset, times: int) -> float | None:
    phases = values(file, "PhaseInformationSequence")
    lengths = [(positive(item, "ActualFrameDuration"), positive(item, "NumberOfFramesInPhase")) for item in phases]
    if lengths and all(each and frames for each, frames in lengths):
        return sum((each or 0) * (frames or 0) for each, frames in lengths) / 1000
    each = positive(file, "ActualFrameDuration")
    return each * times / 1000 if each else None


def _energy_windows(file: Dataset, used: list[int]) -> list[EnergyWindow]:
    """The windows with the numbers in `used`, whether or not the header describes them."""
    described = dict(enumerate(values(file, "EnergyWindowInformationSequence"), start=1))
    return [_window(number, described.get(number) or Dataset()) for number in used]


def _photopeak(
    path: Path, file: Dataset, windows: list[EnergyWindow], counts: Mapping[int, float]
) -> tuple[EnergyWindow, list[Flag]]:
    """The window to use, with a flag if only its counts speak for it."""
    peaks = [window for window in windows if not _SCATTER.search(window.name)]
    if len(peaks) > 1 or not all(window.holds(TECHNETIUM_KEV) for window in peaks):
        nuclide = _nuclide(file)
        on_peak = [window for window in peaks if window.holds(TECHNETIUM_KEV)]
        if _TECHNETIUM.search(nuclide):
            peaks = on_peak or [window for window in peaks if not window.ranges_kev]
        elif not nuclide:
            peaks = on_peak or peaks
    if not peaks:
        labels = ", ".join(window.label for window in windows)
        raise InputError(f"{path} has no photopeak window, only scatter or another energy ({labels}).")
    best = max(peaks, key=lambda window: counts[window.number])
    doubt = f"{len(peaks)} energy windows could be the photopeak: the one with most counts is used ({best.label})"
    return best, [Flag("photopeak_in_doubt", doubt)] if len(peaks) > 1 else []


def _window(number: int, item: Dataset) -> EnergyWindow:
    limits = [
        numbers(part, "EnergyWindowLowerLimit") + numbers(part, "EnergyWindowUpperLimit")
        for part in values(item, "EnergyWindowRangeSequence")
    ]
    ranges = tuple((pair[0], pair[1]) for pair in limits if len(pair) == 2 and pair[1] > pair[0])
    return EnergyWindow(number, text(item, "EnergyWindowName"), ranges)


def _nuclide(file: Dataset) -> str:
    agents = values(file, "RadiopharmaceuticalInformationSequence")
    codes = [code for agent in agents for code in values(agent, "RadionuclideCodeSequence")]
    return " ".join(text(code, "CodeMeaning") for code in codes).strip()
