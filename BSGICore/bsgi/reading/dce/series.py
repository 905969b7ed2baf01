"""Read one series of DICOM slices, in a folder or an enhanced file, as a 3D image."""

from pathlib import Path

from bsgi.errors import InputError
from bsgi.reading import Image, files_under
from bsgi.reading.dce.dicom_slices import slices_of
from bsgi.reading.dce.stacking import stack_slices
from bsgi.reading.dce.volumes import Slice, Volume
from bsgi.reading.dicom import frames_shape, opened_dicom, text
from bsgi.reading.formats import DICOM, format_of, refuse_archives
from bsgi.reading.limits import listed

_SLICED_MODALITIES = ("MR", "CT")


def holds_slices(path: Path) -> bool:
    """Whether this is a folder, or one enhanced file with a whole series."""
    if path.is_dir():
        return True
    with opened_dicom(path, pixels=False) as file:
        return text(file, "Modality") in _SLICED_MODALITIES and frames_shape(path, file)[0] > 1


def read_series(folder: Path, frame: int | None = None) -> Image:
    """`frame` counts from 1, and chooses among the volumes of a series that repeats its slices in time."""
    modality, slices = _slices_under(folder)
    volume = _chosen(folder, stack_slices(slices), frame)
    if volume.problem:
        raise InputError(f"{folder}, {volume.label}: {volume.problem}.")
    pixels, geometry = volume.read(), volume.geometry
    if len(pixels) == 1:
        raise InputError(f"{folder} holds a single slice. Give the whole series, or that file for a 2D image.")
    unscaled = all((piece.slope, piece.intercept) == (1, 0) for piece in slices)
    stored_type = volume.header.stored_type if unscaled else ""
    return Image(pixels, geometry, str(folder), modality, stored_type=stored_type, scanner=volume.header.scanner)


def _slices_under(folder: Path) -> tuple[str, list[Slice]]:
    """Masks and reports may lie among the slices. A damaged file is refused, since a lost last slice leaves no gap."""
    files, modality, slices = files_under(folder) if folder.is_dir() else [folder], "", []
    for path in filter(_is_dicom, files):
        with opened_dicom(path, pixels=False) as file:
            kind = text(file, "Modality")
            if kind in (*_SLICED_MODALITIES, ""):
                frames_shape(path, file)
            if kind in _SLICED_MODALITIES:
                modality = kind
                slices += slices_of(path, file)
    if not slices:
        refuse_archives(files)
        raise InputError(f"{folder} is a folder with no MR or CT slices in DICOM. Give the image's file.")
    return modality, slices


def _is_dicom(path: Path) -> bool:
    try:
        return format_of(path) == DICOM
    except InputError:
        if path.suffix.lower() == ".dcm":
            raise
        return False


def _chosen(folder: Path, volumes: list[Volume], frame: int | None) -> Volume:
    series = [f"{volume.series} ({volume.header.description or 'unnamed'})" for volume in volumes if not volume.index]
    if len(series) > 1:
        named = listed(series, 12)
        raise InputError(f"{folder} holds {len(series)} series: {named}. Give a folder that holds one of them.")
    if (frame is None and len(volumes) > 1) or (frame is not None and not 1 <= frame <= len(volumes)):
        raise InputError(
            f"{folder} holds {len(volumes)} volume(s) of series {series[0]}. "
            f"Choose one, from 1 to {len(volumes)} in order of time, in a `frame` column."
        )
    return volumes[(frame or 1) - 1]
