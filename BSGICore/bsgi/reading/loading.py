"""Read a file of any supported format as a gamma view or as an image."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bsgi.core.flags import Flag, has_flag
from bsgi.core.identity import standard_spelling
from bsgi.core.image import Image, View
from bsgi.errors import InputError
from bsgi.reading.calibration import calibrated
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.limits import shape_text
from bsgi.reading.modality import with_named_modality
from bsgi.reading.pictures import read_picture
from bsgi.reading.times import with_times
from bsgi.reading.volumes import read_volume_image
from bsgi.tables.cells import is_missing, readings

if TYPE_CHECKING:
    from bsgi.tables.cases import Case

_MOSTLY_COLOUR = 0.4  # of the pixels that are not black; a Doppler box covers less


def read_view(
    *paths: str | Path,
    patient: str = "",
    side: str = "",
    view: str = "",
    pixel_mm: float | None = None,
    thickness_mm: float | None = None,
    dose_mbq: float | None = None,
    duration_s: float | None = None,
    acquired: str | datetime | None = None,
    injected: str | datetime | None = None,
    frame: int | None = None,
    modality: str = "",
    companions: Sequence[Sequence[Path]] = (),
) -> View:
    """Read one planar acquisition. The keywords from `patient` to `injected` overrule the header.

    Args:
        paths: The view's file, or a DICOM file for each of two heads.
        patient: The patient's ID.
        side: `L` or `R`.
        view: Such as `CC` or `MLO`.
        pixel_mm: The width of a pixel, in millimetres.
        thickness_mm: The compressed breast's thickness.
        dose_mbq: The injected dose.
        duration_s: How long the acquisition took.
        acquired: When it began, as `2026-03-01 09:10` or, on the header's day, `09:10`.
        injected: When the dose was injected, likewise.
        frame: The frame of a clip, from 1.
        modality: `gamma` or `ultrasound`, for a file that does not say.
        companions: The files of the study's other views. They are read only if this view cannot tell whether its
            head 2 is mirrored.

    Returns:
        The photopeak counts of each head as (rows, columns), with what is known about them.

    Example:
        >>> counts = bsgi.read_view("left_cc.dcm", side="L").projection()
    """
    files = [Path(path) for path in paths]
    if side not in ("", "L", "R"):
        raise InputError(f"The side {side!r} is neither L nor R.")
    if len(files) == 1 and (file_format := format_of(files[0])) != DICOM:
        image = with_named_modality(_read_file(files[0], file_format, frame), modality)
        found = as_view(image, may_be_counts=file_format in VOLUME_FORMATS)
    elif 1 <= len(files) <= 2 and all(len(files) == 1 or format_of(file) == DICOM for file in files):
        found = _dicom_view(files, frame, companions)
    else:
        raise InputError(f"A view is one file, or a DICOM file for each of two heads, not {list(map(str, files))}.")
    if not all(np.isfinite(head).all() for head in found.heads):
        raise InputError(f"{found.source} has pixels that are not finite numbers.")
    found = replace(found, thickness_mm=thickness_mm or found.thickness_mm, dose_mbq=dose_mbq or found.dose_mbq)
    found = with_times(replace(found, duration_s=duration_s or found.duration_s), acquired, injected)
    found = corrected_view(with_named_modality(found, modality), patient=patient, side=side, view=view)
    return calibrated(found, pixel_mm, from_scanner=_is_from_scanner(found))


def _is_from_scanner(view: View) -> bool:
    """A converter seldom names a camera, and should not call its copy the original."""
    return bool(view.camera) and "ORIGINAL" in view.details.get("image_type", ())


def corrected_view(found: View, *, patient: str = "", side: str = "", view: str = "") -> View:
    """`found` with whatever the user gives in place of the header's word, and no longer flagged as in doubt."""
    settled = [code for code, given in (("side_in_doubt", side), ("view_in_doubt", view)) if given]
    flags = tuple(flag for flag in found.flags if not has_flag([flag], *settled))
    return replace(
        found,
        patient=standard_spelling("patient", patient) or found.patient,
        side=side or found.side,
        view=view or found.view,
        flags=flags,
    )


def read_image(
    path: str | Path,
    pixel_mm: float | None = None,
    frame: int | None = None,
    modality: str = "",
    slice_mm: float | None = None,
) -> Image:
    """Read a grey image of any modality.

    Args:
        path: A file, or a folder that holds one DICOM series.
        pixel_mm: The width of a pixel in millimetres, which overrules the file's.
        frame: The frame of a clip or the time point of a series, from 1.
        modality: `gamma`, `mri` or `ultrasound`, for a file that does not say.
        slice_mm: The distance between slices, which overrules the file's.

    Returns:
        Pixels as (rows, columns) or (slices, rows, columns), with their geometry. A gamma file gives its main
        projection.

    Example:
        >>> read_image("dce.nii.gz", frame=2).geometry.spacing_mm
    """
    path, from_scanner = Path(path), False
    file_format = DICOM if path.is_dir() else format_of(path)
    if file_format != DICOM:
        image = _read_file(path, file_format, frame)
    else:
        image, from_scanner = _dicom_image(path, frame)
    return calibrated(with_named_modality(image, modality), pixel_mm, slice_mm, from_scanner)


def read_case_image(case: "Case", modality: str = "") -> Image:
    """The image of a cases table's row, with the row's corrections. Its `modality` comes before the argument."""
    if case.image is None:
        raise InputError(f"{case.where} names no image.")
    modality = modality_named_by(case) or modality
    return read_image(case.image, case.pixel_mm, frame_named_by(case), modality, amount_of(case, "slice_mm"))


def modality_named_by(case: "Case") -> str:
    return "" if is_missing(name := case.text("modality")) else name


def amount_of(case: "Case", column: str) -> float | None:
    if is_missing(text := case.text(column)):
        return None
    amounts = set(readings(text).values())
    if len(amounts) != 1 or not min(amounts) > 0:
        raise InputError(f"{case.where}: {column} is {text!r}, which is not one positive number.")
    return amounts.pop()


def frame_named_by(case: "Case") -> int | None:
    text = case.text("frame").strip().removesuffix(".0")
    if not (is_missing(text) or text.isdecimal()):
        raise InputError(f"{case.where}: the frame {text!r} is not a whole number.")
    return int(text) if text.isdecimal() else None


def _read_file(path: Path, file_format: str, frame: int | None) -> Image:
    read = read_volume_image if file_format in VOLUME_FORMATS else read_picture
    return read(path, file_format, frame)


def _dicom_image(path: Path, frame: int | None) -> tuple[Image, bool]:
    """The image, and whether its header is a scanner's own."""
    from bsgi.reading.dce.series import holds_slices, read_series
    from bsgi.reading.dicom_views import read_dicom

    if holds_slices(path):
        return read_series(path, frame), True
    found, header = read_dicom([path], frame)
    if isinstance(found, Image):
        return replace(found, simulated=header.simulated, scanner=header.camera), header.modality in ("MR", "CT")
    image = Image(found.projection(), found.geometry, str(path), "NM", found.flags, simulated=header.simulated)
    return replace(image, scanner=header.camera, view=found), _is_from_scanner(replace(found, camera=header.camera))


def _dicom_view(paths: list[Path], frame: int | None, companions: Sequence[Sequence[Path]]) -> View:
    from bsgi.reading.dicom_views import read_dicom

    found, header = read_dicom(paths, frame, companions)
    view = found if isinstance(found, View) else as_view(found, may_be_counts=False)
    return replace(
        view.identified_as(header.identity),
        source=str(paths[0]),
        modality=header.modality,
        camera=header.camera,
        simulated=header.simulated,
        acquired=header.acquired,
        flags=header.flags + view.flags,
    )


def as_view(image: Image, may_be_counts: bool) -> View:
    """A 2D image as a view of one head. It holds counts if it may, and its values are whole and not negative."""
    pixels, flags = image.pixels.astype(np.float32, copy=False), image.flags
    if pixels.ndim != 2:
        raise InputError(f"{image.source} is a 3D volume ({shape_text(pixels.shape)}), not a planar image.")
    coloured = 0 if image.colour is None else int(image.colour.sum())
    if has_flag(flags, "screenshot") or (
        image.modality != "US" and coloured > _MOSTLY_COLOUR * np.count_nonzero(pixels > 16)
    ):
        raise InputError(
            f"{image.source} is a screenshot, which holds display values. Export the original counts, "
            "or give --modality ultrasound if it is a sonogram."
        )
    if coloured:
        flags += (Flag("colour_pixels", f"{coloured:,} pixels are in colour, and are read as grey"),)
    are_counts = may_be_counts and bool(pixels.min() >= 0) and np.array_equal(pixels, pixels.round())
    return View((pixels,), image.geometry, image.source, image.modality, are_counts=are_counts, flags=flags)
