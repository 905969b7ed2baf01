"""Outlines corrected by hand. They are filed by the image's pixels, and replace the automatic ones for good."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bsgi.analysis.store import finished_studies
from bsgi.cohorts import input_checksum
from bsgi.core.files import whole_file
from bsgi.errors import InputError
from bsgi.reading import Entry, Exam, Geometry, Image, View, read_image, read_segments, write_nrrd
from bsgi.runs import RUN_FILE

CORRECTIONS = "corrections"
_METADATA = {"BSGI_correction_format": "1"}


def correction_path(out: Path, fingerprint: str) -> Path:
    return out / CORRECTIONS / f"{fingerprint[:16]}.nrrd"


def save_correction(out: Path, entry: Entry, image: View | Image, masks: Sequence[np.ndarray]) -> None:
    """The outlines' slices, one outline after another. No outline at all is a correction too."""
    shape = image.heads[0].shape if isinstance(image, View) else image.pixels.shape
    if wrong := [np.shape(mask) for mask in masks if np.shape(mask) != shape]:
        raise InputError(f"An outline has the shape {wrong[0]}, but {entry.source} has {shape}.")
    stack = np.stack([mask for mask in masks if np.any(mask)] or [np.zeros(shape)]) != 0
    write_nrrd(correction_path(out, entry.fingerprint), stack.reshape(-1, *shape[-2:]), Geometry(), _METADATA)


def read_correction(out: Path, entry: Entry) -> list[np.ndarray] | None:
    if not (path := correction_path(out, entry.fingerprint)).exists():
        return None
    pixels = read_image(path).pixels
    shape = entry.exam.reference.shape if entry.exam else pixels.shape[-2:]
    if pixels.size % np.prod(shape) or pixels.shape[-2:] != shape[-2:]:
        raise InputError(f"{path} does not fit the pixels of {entry.source}. Have its phases changed?")
    return [mask for mask in pixels.reshape(-1, *shape) != 0 if mask.any()]


def copy_corrections(earlier: Path, out: Path) -> None:
    """Those of another run's folder. Where both have one, this run's own stays."""
    if not (earlier / RUN_FILE).is_file():
        raise InputError(f"{earlier} is not the results folder of an earlier run, so it has no corrections.")
    for path in sorted((earlier / CORRECTIONS).glob("[!.]*")):
        if ".edited-" not in path.name and not (copy := out / CORRECTIONS / path.name).exists():
            with whole_file(copy) as scratch:
                shutil.copyfile(path, scratch)


def adopt_edits(out: Path, entries: Sequence[Entry]) -> None:
    """Make a correction of the masks of any view that were edited where they lay.

    Every study's folder is searched, since a corrected patient ID or visit gives the view a new one.
    """
    readable = {entry.fingerprint: entry for entry in entries if not entry.problem}
    for record in finished_studies(out):
        for source in dict.fromkeys(row["source"] for row in record.edited_masks(out)):
            fingerprint = next(each["fingerprint"] for each in record.inputs if each["source"] == source)
            if fingerprint not in readable:
                continue
            files = [path for row in record.lesions if row["source"] == source and (path := out / row["mask"]).exists()]
            with suppress(InputError):  # a damaged mask stays, and is set aside when its study is written again
                entry = readable[fingerprint]
                image = _grid_of(entry.exam) if entry.exam else entry.read()
                masks = [segment.mask for file in files for segment in read_segments(file, image)]
                save_correction(out, entry, image, masks)
                for file in files:  # or a later run would take them for newer than the correction
                    file.unlink()


def _grid_of(exam: Exam) -> Image:
    return Image(np.broadcast_to(0, exam.reference.shape), exam.reference.geometry, exam.source)


def set_aside(path: Path, folder: Path) -> Path:
    """Keep a file that someone has edited, under a name that no run writes to."""
    folder.mkdir(exist_ok=True)
    return path.replace(folder / f"{path.stem}.edited-{input_checksum(path)[:8]}{path.suffix}")
