"""Find exams saved as NIfTI or NRRD: a file a phase, or one file with a time axis."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bsgi.errors import InputError
from bsgi.reading.dce.names import read_name
from bsgi.reading.dce.volumes import SeriesHeader, Volume
from bsgi.reading.formats import VOLUME_FORMATS, format_of
from bsgi.reading.volumes import volume_layout

SIMULATED_KEY = "bsgi_simulated"
_SUFFIX = re.compile(r"(\.seq)?\.(nii|nii\.gz|nrrd)$", re.IGNORECASE)
_COUNTED = re.compile(r"(.*(?:[ _.-]|acq|aqc|vol))?(0*\d{1,2})([ _.-]\D*)?")
_COUNTS_SOMETHING_ELSE = re.compile(
    r"(?<![a-z])(?:p|pt|pat|patient|case|subj?|subject|id|exam|study|v|vis|visit|ses|session|mri?|echo|lesion)[ _.-]$"
)
_MASK = re.compile(r"mask|label")
_MOST_TIME_POINTS = 100


def is_volume_file(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name))


def file_volumes(path: Path) -> list[Volume]:
    """The 3D volumes in a file, from its header; none if it holds a planar or colour image."""
    if (file_format := format_of(path)) not in VOLUME_FORMATS:
        raise InputError(f"{path} is {file_format}, not a volume.")
    layout = volume_layout(path, file_format)
    count = layout.times * layout.components
    if layout.is_colour or min(layout.shape) == 1 or count > _MOST_TIME_POINTS:
        return []
    header = SeriesHeader(description=_SUFFIX.sub("", path.name), simulated=SIMULATED_KEY in layout.metadata)
    first = Volume(path.name, header, layout.shape, layout.geometry, count=count, path=path.absolute())
    return [replace(first, index=index, has_orientation=layout.header.has_orientation) for index in range(count)]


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
    for stem, run in _numbered_runs(others).items():
        groups[stem] = run
        others = [volume for volume in others if volume.path not in _paths(run)]
    if not groups:
        return [(others, _paths(others))] if len(others) >= 3 else []
    if len(groups) > 1 and _one_of_each(everything := [volume for group in groups.values() for volume in group]):
        groups = {(): everything}
    claimed = {stem: _paths(group) for stem, group in groups.items()}
    for volume in others:
        claimed[max(groups, key=lambda stem: len(set(stem) & set(volume.name.stem)))] += volume.files
    return [(_with_time_points(group), claimed[stem]) for stem, group in groups.items()]


def _numbered_runs(volumes: list[Volume]) -> dict[tuple[str, ...], list[Volume]]:
    """Files on one grid whose names differ only in a count, such as `_0`, `_1` and `_2`, with that as time point."""
    runs: dict[tuple[str, str, tuple[int, ...]], list[Volume]] = defaultdict(list)
    for volume in volumes:
        if not volume.name.excluded and (match := _COUNTED.fullmatch(volume.header.description.casefold())):
            before, number, after = match.groups(default="")
            if not _COUNTS_SOMETHING_ELSE.search(before) and not _MASK.search(before + after):
                runs[before, after, volume.shape].append(replace(volume, time_point=int(number)))
    return {
        read_name(f"{before} {after}").stem: sorted(run, key=lambda volume: volume.time_point or 0)
        for (before, after, _shape), run in runs.items()
        if len(run) >= 3 and np.ptp([volume.geometry.origin_mm for volume in run], axis=0).max() < 1
    }


def _with_time_points(run: list[Volume]) -> list[Volume]:
    """Where every name has a count, a step that is longer than the others shows that a phase is missing."""
    counts = [volume.name.position if volume.time_point is None else volume.time_point for volume in run]
    known = {count for count in counts if count is not None}
    if len(known) < max(len(run), 2):
        return run
    step = math.gcd(*(count - min(known) for count in known))
    return [replace(volume, time_point=((n or 0) - min(known)) // step) for volume, n in zip(run, counts, strict=True)]


def _volumes_or_problem(path: Path) -> list[Volume]:
    try:
        return file_volumes(path)
    except InputError as error:
        header = SeriesHeader(description=_SUFFIX.sub("", path.name))
        problem = str(error).replace(str(path), "the file").rstrip(".")
        broken = Volume(path.name, header, (2, 2, 2), path=path.absolute(), problem=problem)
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
