"""Lesion IDs that the user has corrected. Like outlines, they are filed by the image's pixels and outlive every run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import dist
from pathlib import Path

import numpy as np

from bsgi.analysis.corrections import CORRECTIONS
from bsgi.analysis.store import StudyRecord
from bsgi.core.files import read_json, write_json
from bsgi.core.identity import standard_spelling
from bsgi.errors import InputError
from bsgi.reading import read_image

IDS_FORMAT = 1
_ENDING = ".ids.json"


def save_ids(out: Path, fingerprint: str, ids: Sequence[str], masks: Sequence[np.ndarray]) -> None:
    """Replace one image's IDs. Each is pinned to a pixel inside its outline, so it survives a change of the outline."""
    names = [standard_spelling("lesion", name.strip()) for name in ids]
    pins = [{"lesion_id": name, "index": _inner_index(mask)} for name, mask in zip(names, masks, strict=True) if name]
    write_json(_path(out, fingerprint), {"format_version": IDS_FORMAT, "lesions": pins})


def pin_ids(out: Path, record: StudyRecord, id_of_mask: Mapping[str, str]) -> None:
    """Save the IDs of a study's outlines, by their mask files. Any other outline keeps the ID that it was given."""
    for fingerprint, rows in _by_image(record):
        rows = [row for row in rows if (out / row["mask"]).exists()]
        if any(row["mask"] in id_of_mask for row in rows):
            masks = [read_image(out / row["mask"]).pixels != 0 for row in rows]
            pinned = {name for name, _ in _read_pins(_path(out, fingerprint))}
            kept = {row["mask"]: row["lesion_id"] if row["lesion_id"] in pinned else "" for row in rows}
            save_ids(out, fingerprint, [id_of_mask.get(mask, name) for mask, name in kept.items()], masks)


def apply_ids(out: Path, record: StudyRecord) -> list[str]:
    """Write the saved IDs into the study's rows. Return those whose pixel is in no outline any more."""
    unused = []
    for fingerprint, rows in _by_image(record):
        if not (pins := _read_pins(_path(out, fingerprint))):
            continue
        rows = [row for row in rows if (out / row["mask"]).exists()]
        masks = [read_image(out / row["mask"]).pixels != 0 for row in rows]
        free = dict(enumerate(map(_inner_index, masks)))
        for name, index in pins:
            holding = [at for at in free if masks[at][index]]
            if (nearest := min(holding, key=lambda at: dist(free[at], index), default=None)) is None:
                unused.append(name)
            else:
                rows[nearest]["lesion_id"] = name
                del free[nearest]
    return unused


def _by_image(record: StudyRecord) -> Iterable[tuple[str, list[dict[str, str]]]]:
    fingerprints = {each["source"]: each["fingerprint"] for each in record.inputs if not each["problem"]}
    rows = defaultdict(list)
    for row in record.lesions:
        rows[fingerprints[row["source"]]].append(row)
    return rows.items()


def _path(out: Path, fingerprint: str) -> Path:
    return out / CORRECTIONS / f"{fingerprint[:16]}{_ENDING}"


def _read_pins(path: Path) -> list[tuple[str, tuple[int, ...]]]:
    if not path.exists():
        return []
    try:
        saved = read_json(path)
        if saved["format_version"] > IDS_FORMAT:
            raise ValueError(f"it has format {saved['format_version']}. Update BSGI to use it")
        return [(str(pin["lesion_id"]), tuple(map(int, pin["index"]))) for pin in saved["lesions"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} holds no lesion IDs that can be read: {error}.") from error


def _inner_index(mask: np.ndarray) -> list[int]:
    """The marked pixel that is nearest to the centroid, which itself may lie outside a ring or a crescent."""
    indices = np.argwhere(mask)
    return indices[np.square(indices - indices.mean(axis=0)).sum(axis=1).argmin()].tolist()
