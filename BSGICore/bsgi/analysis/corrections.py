"""Outlines corrected by hand. They are filed by the image's pixels, and replace the automatic ones for good."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bsgi.analysis.store import finished_studies
from bsgi.cohorts import input_checksum
from bsgi.errors import InputError
from bsgi.reading import Entry, Geometry, View, read_image, read_segments, write_nrrd

CORRECTIONS = "corrections"
_METADATA = {"BSGI_correction_format": "1"}


def correction_path(out: Path, fingerprint: str) -> Path:
    return out / CORRECTIONS / f"{fingerprint[:16]}.nrrd"


def save_correction(out: Path, view: View, masks: Sequence[np.ndarray]) -> None:
    """One slice for each outline. No outline at all is a correction too."""
    shape = view.heads[0].shape
    if wrong := [np.shape(mask) for mask in masks if np.shape(mask) != shape]:
        raise InputError(f"An outline has the shape {wrong[0]}, but {view.source} has {shape}.")
    stack = np.stack([mask for mask in masks if np.any(mask)] or [np.zeros(shape)]) != 0
    write_nrrd(correction_path(out, view.fingerprint), stack, Geometry(), _METADATA)


def read_correction(out: Path, entry: Entry) -> list[np.ndarray] | None:
    if not (path := correction_path(out, entry.fingerprint)).exists():
        return None
    pixels = read_image(path).pixels
    return [mask for mask in pixels.reshape(-1, *pixels.shape[-2:]) != 0 if mask.any()]


def adopt_edits(out: Path, entries: Sequence[Entry]) -> None:
    """Make a correction of the masks of any view that were edited where they lay.

    Every study's folder is searched, since a corrected patient ID or visit gives the view a new one.
    """
    planar = {entry.fingerprint: entry for entry in entries if not (entry.problem or entry.exam)}
    for record in finished_studies(out):
        for source in dict.fromkeys(row["source"] for row in record.edited_masks(out)):
            fingerprint = next(each["fingerprint"] for each in record.inputs if each["source"] == source)
            if fingerprint not in planar:
                continue
            files = [path for row in record.lesions if row["source"] == source and (path := out / row["mask"]).exists()]
            with suppress(InputError):  # a damaged mask stays, and is set aside when its study is written again
                view = planar[fingerprint].read()
                save_correction(out, view, [segment.mask for file in files for segment in read_segments(file, view)])
                for file in files:  # or a later run would take them for newer than the correction
                    file.unlink()


def set_aside(path: Path, folder: Path) -> Path:
    """Keep a file that someone has edited, under a name that no run writes to."""
    folder.mkdir(exist_ok=True)
    return path.replace(folder / f"{path.stem}.edited-{input_checksum(path)[:8]}{path.suffix}")
