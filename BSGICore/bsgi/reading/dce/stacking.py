"""Stack a study's loose slices into volumes: repeated positions are time points, and gaps are missing slices."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bsgi.core.image import Geometry
from bsgi.reading.dce.volumes import SeriesHeader, Slice, Volume

_SAME_PLACE_MM = 0.05
_TIME_FIELDS = ("temporal", "acquired_s", "trigger_ms", "acquisition", "instance")
_DAY_S = 86_400


def stack_slices(slices: Iterable[Slice]) -> list[Volume]:
    """The volumes of one study, by series number. A series with several echoes or planes gives 5a, 5b and so on."""
    groups: dict[tuple[object, ...], list[Slice]] = defaultdict(list)
    grids: list[tuple[float, ...]] = []
    for piece in _across_midnight(_without_copies(slices)):
        header = piece.header
        grid = _first_like((*header.orientation, *header.pixel_mm), grids)
        groups[header.uid, header.number, header.image_type, header.size, grid, round(header.echo_ms or 0)].append(
            piece
        )
    ordered = sorted(
        groups.values(), key=lambda group: (group[0].header.number or 0, _time_key(min(group, key=_time_key)))
    )
    totals = Counter(group[0].header.number for group in ordered)
    seen: Counter[int | None] = Counter()
    volumes = []
    for group in ordered:
        number = group[0].header.number
        suffix = "" if totals[number] == 1 else chr(ord("a") + seen[number] % 26) * (1 + seen[number] // 26)
        seen[number] += 1
        volumes += _series_volumes(f"{number or 0}{suffix}", group)
    return _with_trigger_times(volumes)


def _first_like(grid: tuple[float, ...], seen: list[tuple[float, ...]]) -> tuple[float, ...]:
    """The slices of one series may round their axes and pixel size differently."""
    for other in reversed(seen):
        if grid == other or (len(grid) == len(other) and math.dist(grid, other) < 0.01):
            return other
    seen.append(grid)
    return grid


def _with_trigger_times(volumes: list[Volume]) -> list[Volume]:
    """GE gives every phase the run's Acquisition Time and advances Trigger Time. Philips advances both."""
    delays = {volume: min(piece.trigger_ms or 0 for piece in volume.slices if piece) / 1000 for volume in volumes}
    starts = Counter(start for start, _delay in {(_start(volume), delay) for volume, delay in delays.items()})
    return [
        replace(volume, acquired_s=volume.acquired_s + delay)
        if volume.acquired_s is not None and starts[_start(volume)] > 1
        else volume
        for volume, delay in delays.items()
    ]


def _start(volume: Volume) -> tuple[object, ...]:
    return volume.acquired_s, volume.header.image_type  # a subtraction copies the time of its phase


def _without_copies(slices: Iterable[Slice]) -> list[Slice]:
    """An export that was copied twice into one folder is still one exam."""
    return list({piece._replace(path=None): piece for piece in slices}.values())  # type: ignore[arg-type]


def _across_midnight(slices: list[Slice]) -> list[Slice]:
    """Dates are often shifted or dropped to hide identity, so the clock alone is used."""
    latest = max((piece.acquired_s or 0 for piece in slices), default=0)
    return [
        piece._replace(acquired_s=piece.acquired_s + _DAY_S)
        if piece.acquired_s and latest - piece.acquired_s > 0.8 * _DAY_S
        else piece
        for piece in slices
    ]


def _time_key(piece: Slice) -> tuple[float, ...]:
    return (*(getattr(piece, field) or 0 for field in _TIME_FIELDS), piece.frame or 0)


def _series_volumes(series: str, slices: list[Slice]) -> list[Volume]:
    header = slices[0].header
    if header.unsupported:
        return [Volume(series, header, slices=tuple(slices), problem=header.unsupported)]
    lengths = (len(header.orientation), len(header.pixel_mm), len(header.size))
    if lengths != (6, 2, 2) or min(header.pixel_mm) <= 0 or any(len(piece.position) != 3 for piece in slices):
        problem = "its headers give no position, orientation or pixel size"
        return [Volume(series, header, slices=tuple(slices), problem=problem)]
    normal = np.cross(header.orientation[:3], header.orientation[3:])
    normal = normal / (np.linalg.norm(normal) or 1)
    places = _by_place(slices, normal)
    phases = _split_phases(places)
    numbers = _time_points(phases, len(places))
    tied = any(len({_time_key(piece) for piece in place}) < len(place) for place in places)
    volumes = []
    for index, phase in enumerate(phases):
        volume = replace(_stack(series, phase, normal), index=index, count=len(phases), time_point=numbers[index])
        volumes.append(replace(volume, problem="no header tells the order of its repeated slices") if tied else volume)
    return volumes


def _by_place(slices: list[Slice], normal: np.ndarray) -> list[list[Slice]]:
    """The slices at each position along the normal, earliest first."""
    depths = np.array([piece.position for piece in slices]) @ normal
    order, rounding = np.argsort(depths), np.clip(0.1 * (slices[0].header.thickness_mm or 0), _SAME_PLACE_MM, 0.2)
    runs = np.split(order, np.flatnonzero(np.diff(depths[order]) > rounding) + 1)
    return [sorted((slices[index] for index in run), key=_time_key) for run in runs]


def _split_phases(places: list[list[Slice]]) -> list[list[Slice]]:
    """Where a position lacks a time point, its slices join the phases that their headers most resemble."""
    count = max(map(len, places))
    whole = [index for index, place in enumerate(places) if len(place) == count]
    phases: list[list[Slice]] = [[] for _ in range(count)]
    for index, place in enumerate(places):
        neighbours = places[min(whole, key=lambda other: abs(other - index))] if len(place) < count else []
        for rank, piece in enumerate(place):
            distances = [tuple(np.abs(np.subtract(_time_key(piece), _time_key(other)))) for other in neighbours]
            phases[distances.index(min(distances)) if distances else rank].append(piece)
    return phases


def _time_points(phases: list[list[Slice]], length: int) -> Sequence[int | None]:
    """The scanner's own count of each phase, which shows when one has been lost."""
    temporal = [phase[0].temporal for phase in phases]
    if len(set(temporal) - {None}) == len(phases):
        return [int(number or 0) - (0 not in temporal) for number in temporal]
    blocks = [{int(piece.instance - 1) // length if piece.instance else -1 for piece in phase} for phase in phases]
    numbers = [min(block) for block in blocks]
    if len(phases) > 1 and all(len(block) == 1 for block in blocks) and numbers == sorted(set(numbers) - {-1}):
        return numbers
    return [None] * len(phases)


def _stack(series: str, slices: list[Slice], normal: np.ndarray) -> Volume:
    header = slices[0].header
    positions = np.array([piece.position for piece in slices])
    depths = (positions - positions[0]) @ normal
    gaps = np.diff(depths)
    usual = float(np.quantile(gaps, 0.3, method="lower")) if len(gaps) else header.thickness_mm or 1.0
    places = np.concatenate([[0], np.cumsum(np.rint(gaps / max(usual, _SAME_PLACE_MM)))]).astype(int).tolist()
    step = depths[-1] / places[-1] if places[-1] else usual
    problem = _gap_problem(slices, places, depths, normal) or _shear_problem(header, positions, depths, normal)
    by_place = dict(zip(places, slices, strict=True))
    direction = np.column_stack([header.orientation[:3], header.orientation[3:], normal])
    times = [piece.acquired_s for piece in slices if piece.acquired_s is not None]
    return Volume(
        series,
        header,
        shape=(places[-1] + 1, *header.size),
        geometry=Geometry((float(step), *header.pixel_mm), slices[0].position, tuple(direction.ravel().tolist())),
        acquired_s=min(times, default=None),
        contrast=any(piece.contrast for piece in slices),
        slices=tuple(slices) if problem else tuple(by_place.get(place) for place in range(places[-1] + 1)),
        problem=problem,
    )


def _gap_problem(slices: list[Slice], places: list[int], depths: np.ndarray, normal: np.ndarray) -> str:
    holes = [index for index, (a, b) in enumerate(itertools.pairwise(places)) if b - a > 1]
    missing = places[-1] + 1 - len(slices)
    if holes and not (len(holes) == 1 and missing > 2 and _two_slabs(slices[holes[0]], slices[holes[0] + 1], normal)):
        before, after = (slices[holes[0] + offset] for offset in (0, 1))
        numbered = (
            f", between images {before.instance:g} and {after.instance:g}" if before.instance and after.instance else ""
        )
        lost = "1 slice is missing" if missing == 1 else f"{missing} slices are missing, the first"
        return f"{lost} at slice {places[holes[0]] + 2} of {places[-1] + 1}{numbered}"
    step = depths[-1] / max(places[-1], 1)
    if (
        len(set(places)) < len(places)
        or np.abs(depths - step * np.array(places)).max() > (0.5 if holes else 0.2) * step
    ):
        return "its slices are not evenly spaced"
    return ""


def _two_slabs(before: Slice, after: Slice, normal: np.ndarray) -> bool:
    """A sagittal scan of both breasts may skip the space between them, and then numbers its images straight across."""
    return abs(normal[0]) > 0.9 and abs((before.instance or 0) - (after.instance or 0)) == 1


def _shear_problem(header: SeriesHeader, positions: np.ndarray, depths: np.ndarray, normal: np.ndarray) -> str:
    drift = np.linalg.norm(positions - positions[0] - np.outer(depths, normal), axis=1).max()
    allowed = max(header.pixel_mm) + 0.01 * depths[-1]  # rounded axes lean a little
    return "its slices are shifted against each other" if drift > allowed else ""
