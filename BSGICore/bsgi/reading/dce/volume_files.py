"""Find exams saved as NIfTI or NRRD: a file a phase, or one file with a time axis."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bsgi.errors import InputError
from bsgi.reading.dce.volumes import SeriesHeader, Volume
from bsgi.reading.volumes import geometry_of, volume_reader

SIMULATED_KEY = "bsgi_simulated"
_SUFFIX = re.compile(r"(\.seq)?\.(nii|nii\.gz|nrrd)$", re.IGNORECASE)
_MOST_TIME_POINTS = 100


def is_volume_file(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name))


def file_volumes(path: Path) -> list[Volume]:
    """The 3D volumes in a file, from its header; none if it holds a planar or colour image."""
    import SimpleITK as sitk

    header = SeriesHeader(description=_SUFFIX.sub("", path.name))
    try:
        reader = volume_reader(path)
    except RuntimeError:
        cause = "is damaged or is not a volume" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}.") from None
    size, axes = reader.GetSize(), reader.GetDimension()
    count = int(np.prod(size[3:])) * reader.GetNumberOfComponents()
    if reader.GetPixelID() == sitk.sitkVectorUInt8 or axes < 3 or min(size[:3]) == 1 or count > _MOST_TIME_POINTS:
        return []
    geometry = geometry_of(reader)
    header = replace(header, simulated=reader.HasMetaDataKey(SIMULATED_KEY))
    return [
        Volume(path.name, header, size[2::-1], geometry, index, count, path=path.absolute()) for index in range(count)
    ]


def group_files(paths: Iterable[Path]) -> list[tuple[list[Volume], list[Path]]]:
    """The volumes of each exam among one folder's files, with the files that it accounts for.

    Phases share a name but for words such as `pre` and `post1`. Other volumes, such as masks, go with the exam whose
    name is most like theirs.
    """
    volumes = [volume for path in sorted(paths) for volume in _volumes_or_problem(path)]
    groups: dict[tuple[str, ...], list[Volume]] = defaultdict(list)
    others: list[Volume] = []
    for volume in volumes:
        name = volume.name
        named = name.timing in ("pre", "post") or name.position is not None
        (groups[name.stem] if (named or volume.count > 1) and not name.excluded else others).append(volume)
    for stem in [stem for stem, group in groups.items() if len(group) == 1]:
        if any(set(other) < set(stem) and len(group) > 2 for other, group in groups.items()):  # as `post1_mask`
            others += groups.pop(stem)
    if not groups:
        return [(others, _paths(others))] if len(others) >= 3 else []
    if len(groups) > 1 and _one_of_each(everything := [volume for group in groups.values() for volume in group]):
        groups = {(): everything}
    claimed = {stem: _paths(group) for stem, group in groups.items()}
    for volume in others:
        claimed[max(groups, key=lambda stem: len(set(stem) & set(volume.name.stem)))] += volume.files
    return [(group, claimed[stem]) for stem, group in groups.items()]


def _volumes_or_problem(path: Path) -> list[Volume]:
    try:
        return file_volumes(path)
    except InputError:
        header = SeriesHeader(description=_SUFFIX.sub("", path.name))
        broken = Volume(
            path.name, header, (2, 2, 2), path=path.absolute(), problem="the file is damaged or is not a volume"
        )
        return [broken] if broken.name.timing else []


def _one_of_each(volumes: list[Volume]) -> bool:
    """Whether files with unlike names, as a converter makes from series names, still hold just one exam.

    They must also lie on one grid, so that two patients who each lack a phase are not joined.
    """
    roles = [(volume.name.timing, volume.name.post_number) for volume in volumes]
    grids = {(volume.shape, *np.round(volume.geometry.origin_mm, 1)) for volume in volumes}
    stems = {volume.name.stem for volume in volumes}
    return len(set(roles)) == len(roles) == len(stems) and len(grids) == 1


def _paths(volumes: list[Volume]) -> list[Path]:
    return list(dict.fromkeys(path for volume in volumes for path in volume.files))
