"""Read the fields of NRRD and NIfTI headers that ITK ignores, and restate those that it would refuse or misread."""

import gzip
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from bsgi.errors import InputError

MOST_SKEW = 0.02  # the cosine between two axes, about one degree; less than this is rounding
_LONGEST_NRRD_HEADER = 2**24
_UNITS_MM = {
    "|\\?+|mm|millimet(er|re)s?": 1.0,
    "cm|centimet(er|re)s?": 10.0,
    "dm": 100.0,
    "m|met(er|re)s?": 1000.0,
    "[uµμ]m|microns?|micromet(er|re)s?": 1e-3,
    "nm|nanomet(er|re)s?": 1e-6,
    "in|inch(es)?": 25.4,
    "px|pixels?|voxels?": math.nan,
}
_SPATIAL_KINDS = ("domain", "space", "???", "none")
# ITK turns these spaces into LPS only where they have no time axis.
_TIME_SPACES = {"rast": (-1, -1, 1), "right-anterior-superior-time": (-1, -1, 1)}
_TIME_SPACES |= {"last": (1, -1, 1), "left-anterior-superior-time": (1, -1, 1)}
_FIELDS_OF_EACH_AXIS = ("thicknesses", "centers", "centerings", "labels", "units", "axis mins", "axis maxs")
_NIFTI_BYTES, _NIFTI_2_BYTES = 348, 540
_NIFTI_FIELDS = {
    "dim": ("8i2", 40),
    "pixdim": ("8f4", 76),
    "scl_slope": ("f4", 112),
    "scl_inter": ("f4", 116),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "srow": ("(3,4)f4", 280),
}
_TEMPLATE_SPACES = 3  # an sform code from this up says where the image was registered to, not how large it is


@dataclass(frozen=True)
class VolumeHeader:
    stored: bytes
    restated: bytes  # what ITK must be given in its place
    has_spacing: bool
    has_orientation: bool
    to_millimetres: tuple[float, ...] = (1.0, 1.0, 1.0)  # turns ITK's coordinates into LPS millimetres
    holds_times: bool = False  # several values a voxel are time points, even if they could be a colour
    is_quantised: bool = False


def unpacked(path: Path) -> IO[bytes] | gzip.GzipFile:
    """A file, open for reading, and inflated if it is compressed as a whole."""
    with path.open("rb") as stream:
        is_packed = stream.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_packed else path.open("rb")


def nrrd_header(path: Path) -> VolumeHeader:
    lines = []
    with path.open("rb") as stream:
        while stream.tell() < _LONGEST_NRRD_HEADER and (line := stream.readline(_LONGEST_NRRD_HEADER)).strip():
            lines.append(line)
    named = [re.fullmatch(r"([A-Za-z ]+): (.*?)\s*", line.decode(errors="replace")) for line in lines]
    fields = {match[1].lower(): match[2] for match in named if match}
    if not {"dimension", "sizes"} <= fields.keys():
        raise ValueError("its header gives no sizes")
    kinds = fields.get("kinds", "").lower().split() or ["domain"] * int(fields["dimension"])
    steps = re.findall(r"\([^)]*\)|none", fields.get("space directions", ""))
    spacings = [float(spacing) for spacing in fields.get("spacings", "").split()]
    in_space = [step != "none" for step in steps] or [kind in _SPATIAL_KINDS for kind in kinds]
    axes = [axis for axis, is_spatial in enumerate(in_space) if is_spatial][:3]
    units = re.findall(r'"([^"]*)"', fields.get("space units", ""))[:3]
    units = units or [
        unit for axis, unit in enumerate(re.findall(r'"([^"]*)"', fields.get("units", ""))) if axis in axes
    ]
    scales = (*(_millimetres(path, unit) for unit in units), 1.0, 1.0, 1.0)[:3]
    is_stated = bool(steps) or (bool(spacings) and all(math.isfinite(spacings[axis]) for axis in axes))
    space = fields.get("space", "").lower()

    is_plane = len(axes) < 3 or "1" in fields["sizes"].split()
    changes = _nrrd_changes(path, fields, kinds, in_space, steps)
    kept = [line for line, match in zip(lines, named, strict=True) if not match or match[1].lower() not in changes]
    return VolumeHeader(
        stored=b"".join(lines),
        restated=b"".join(kept + [f"{name}: {value}\n".encode() for name, value in changes.items() if value]),
        has_spacing=is_stated and all(map(math.isfinite, scales)),
        has_orientation=bool(steps) and not space.startswith(("scanner", "3d")),
        to_millimetres=tuple(np.nan_to_num(scales, nan=1) * _TIME_SPACES.get(space, 1)),
        # Slicer saves a colour picture as a list too, so that means time only in a volume.
        holds_times="time" in kinds or ("list" in changes.get("kinds", kinds) and not is_plane),
        is_quantised=any(name.replace(" ", "") in ("oldmin", "oldmax") for name in fields),
    )


def _millimetres(path: Path, unit: str) -> float:
    for pattern, size in _UNITS_MM.items():
        if re.fullmatch(pattern, unit.strip().lower()):
            return size
    raise InputError(f"{path} gives its spacing in the unit {unit!r}, which is no known length. Save it in mm.")


def _nrrd_changes(
    path: Path, fields: dict[str, str], kinds: list[str], in_space: list[bool], steps: list[str]
) -> dict[str, str]:
    """ITK takes a time axis for space, and needs three axes to place a plane in a patient. Blank removes a field."""
    lists = [
        "list" if not is_spatial and kind in (*_SPATIAL_KINDS, "time") else kind
        for kind, is_spatial in zip(kinds, in_space, strict=True)
    ]
    changes = {"kinds": " ".join(lists)} if lists != kinds else {}
    vectors = [np.array(step.strip("()").split(","), float) for step in steps if step != "none"]
    if len(vectors) == 2 and len(vectors[0]) == 3:
        normal = np.cross(vectors[0], vectors[1])
        changes = dict.fromkeys((*_FIELDS_OF_EACH_AXIS, "spacings"), "") | {
            "dimension": str(len(kinds) + 1),  # the fields of the axes must follow this one
            "sizes": f"{fields['sizes']} 1",
            "kinds": " ".join([*lists, "domain"]),
            "space directions": f"{' '.join(steps)} ({','.join(map(str, normal / np.linalg.norm(normal)))})",
        }
    if (changes or not str(path).isascii()) and (detached := fields.get("data file")):
        changes["data file"] = str(path.absolute().parent / detached)
    return changes


def nifti_header(path: Path) -> VolumeHeader:
    with unpacked(path) as stream:
        stored = stream.read(_NIFTI_BYTES)
    if _NIFTI_2_BYTES in (int.from_bytes(stored[:4], "little"), int.from_bytes(stored[:4], "big")):
        raise InputError(f"{path} is NIfTI-2, which is not read. Save it as NIfTI-1 or NRRD.")
    formats, offsets = zip(*_NIFTI_FIELDS.values(), strict=True)
    layout = np.dtype({"names": list(_NIFTI_FIELDS), "formats": formats, "offsets": offsets, "itemsize": _NIFTI_BYTES})
    restated = bytearray(stored)
    (fields,) = np.frombuffer(restated, layout.newbyteorder("<" if stored[0] else ">"))
    if fields["scl_slope"] == 0:  # this turns scaling off, but ITK still adds the intercept
        fields["scl_inter"] = 0
    if fields["sform_code"] > 0 and np.linalg.det(fields["srow"][:, :3]):
        _settle_sform(path, fields)
    has_spacing = bool(np.all(fields["pixdim"][1:4][fields["dim"][1:4] > 1] != 0))
    return VolumeHeader(stored, bytes(restated), has_spacing, max(fields["qform_code"], fields["sform_code"]) > 0)


def _settle_sform(path: Path, fields: np.void) -> None:
    """ITK takes the voxel size from `pixdim` whatever the sform says, and refuses axes that were rounded."""
    steps, pixdim = fields["srow"][:, :3], fields["pixdim"][1:4]
    if fields["dim"][0] == 2 and steps[2, :2].any():  # ITK has no upright plane in two dimensions
        fields["dim"][[0, 3]] = 3, 1
    sizes, used = np.linalg.norm(steps, axis=0), fields["dim"][1:4] > 1
    axes, voxel = steps / sizes, np.where(used, np.abs(pixdim), sizes)
    skew, agrees = np.abs(axes.T @ axes - np.eye(3)).max(), np.allclose(voxel, sizes, rtol=0.01)
    if fields["qform_code"] > 0 and (skew > MOST_SKEW or (not agrees and fields["sform_code"] >= _TEMPLATE_SPACES)):
        fields["sform_code"] = 0
        return
    if skew > MOST_SKEW:
        raise InputError(f"{path} has an sform whose axes are not at right angles. Resample it to a square grid.")
    if not agrees and np.isin(voxel[used], (0, 1)).all():
        pixdim[:] = voxel = sizes
    elif not agrees and not np.allclose(sizes, 1):
        raise InputError(f"{path} has two voxel sizes: {voxel} in pixdim and {sizes} in its sform. Correct one.")
    if skew > 1e-5 or not np.allclose(voxel, sizes, rtol=1e-4):
        steps[:] = _squared(axes) * voxel


def _squared(axes: np.ndarray) -> np.ndarray:
    """The nearest unit vectors at right angles to each other."""
    left, _, right = np.linalg.svd(axes, full_matrices=False)
    return left @ right
