"""Choose the pre-contrast and first two post-contrast volumes, or say why the user must."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from bsgi.errors import InputError
from bsgi.reading.dce.grids import block_mean, centre_mm
from bsgi.reading.dce.volumes import Volume

ROLES = ("pre", "post1", "post2")
BY_ORDER = "the order of acquisition"
ROLE_NAMES = ("pre-contrast", "first post-contrast", "second post-contrast")
_IMAGE_TYPES = {
    "localiser": {"LOCALIZER"},
    "subtraction": {"SUB", "SUBTRACTION", "SUBTRACTED"},
    "projection or reformat": {"MIP", "MPR", "PROJECTION", "PROJECTION IMAGE", "REFORMATTED", "SCREEN SAVE"},
    "not T1-weighted": {"DIFFUSION", "ADC"},
    "fat or opposed-phase image": {"F", "FAT", "OP", "OPP_PHASE", "OUT_PHASE"},
    "not a magnitude image": {"P", "PHASE", "PHASE MAP", "REAL", "IMAGINARY"},
}
_THICKEST_MM = 6.5
_LONGEST_T1_ECHO_MS = 30
_LONGEST_T1_REPETITION_MS = 1500
_SHORTEST_SPIN_ECHO_REPETITION_MS = 250
_FARTHEST_SHIFT_MM = 40


@dataclass(frozen=True)
class Choice:
    """A volume for each of `ROLES`, None where it is missing. `doubt` is what only the user can settle."""

    phases: tuple[Volume | None, ...] = (None, None, None)
    basis: str = ""
    doubt: str = ""

    @property
    def found(self) -> list[Volume]:
        return [volume for volume in self.phases if volume]

    @property
    def problem(self) -> str:
        missing = [f"{name} ({role})" for role, name, v in zip(ROLES, ROLE_NAMES, self.phases, strict=True) if not v]
        if self.doubt or not missing:
            return self.doubt
        return f"the {' and the '.join(missing)} phase{' is' if len(missing) == 1 else 's are'} missing"


def choose_phases(volumes: Sequence[Volume]) -> Choice:
    runs = _group_runs(volumes)
    if not runs:
        return Choice(doubt="no series is a T1-weighted volume that could be a phase of a dynamic run")
    # A lesser run never stands in for a better one that is incomplete.
    best = max((len(run) > 1, quality(run[0])) for run in runs)
    rivals = sorted((run for run in runs if (len(run) > 1, quality(run[0])) == best), key=len, reverse=True)
    choices = [_choose_in_run(run) for run in rivals]
    complete = [choice for choice in choices if len(choice.found) == len(ROLES) or choice.doubt]
    if len(complete) > 1 and sum(len(run) >= len(ROLES) for run in rivals) > 1:
        firsts = " and ".join(run[0].label for run in rivals if len(run) >= len(ROLES))
        return Choice(doubt=f"the choice is ambiguous: dynamic runs start at {firsts}")
    if len(rivals[0]) < len(ROLES) and (longest := max(map(len, runs))) >= len(ROLES):
        other = next(run for run in runs if len(run) == longest)
        return Choice(doubt=f"the choice is ambiguous: in the run of {rivals[0][0].label} {choices[0].problem}, "
                      f"and that of {other[0].label} is derived, spin echo or not fat-suppressed")  # fmt: skip
    return _checked_against_clock(choices[0])


def later_phases(volumes: Sequence[Volume], second: Volume) -> list[Volume]:
    """The rest of the run after its second post-contrast phase, in order."""
    run = next((run for run in _group_runs(volumes) if second in run), [second])
    if second.name.post_number:
        numbers = {volume: number + volume.index for volume in run if (number := volume.name.post_number)}
        rest = sorted((volume for volume in numbers if numbers[volume] > numbers[second]), key=numbers.__getitem__)
        # A last phase may be called just `late` or `delayed`.
        return rest + [v for v in run if v not in numbers and v.name.timing == "post" and _is_later(v, second)]
    rest = [volume for volume in run[run.index(second) + 1 :] if volume.name.timing != "pre"]
    return [volume for volume in rest if volume.series == second.series] if second.count > 1 else rest


def why_not_a_phase(volume: Volume) -> str:
    """Blank for a volume that might be one."""
    header = volume.header
    if volume.name.excluded:
        return volume.name.excluded
    for reason, codes in _IMAGE_TYPES.items():
        if codes.intersection(header.image_type):
            return reason
    too_long = (header.echo_ms or 0) > _LONGEST_T1_ECHO_MS or (header.repetition_ms or 0) > _LONGEST_T1_REPETITION_MS
    if too_long or "EP" in header.sequence:
        return "not T1-weighted"
    if (header.thickness_mm or 0) > _THICKEST_MM:
        return "localiser"
    if not volume.shape:
        return volume.problem
    return "a single slice" if volume.shape[0] == 1 else ""


def quality(volume: Volume) -> tuple[bool, ...]:
    """Higher is more like the input that the method asks for: the scanner's own fat-suppressed gradient echo."""
    header, name = volume.header, volume.name
    slow = (header.repetition_ms or 0) > _SHORTEST_SPIN_ECHO_REPETITION_MS
    spin_echo = name.spin_echo or "SE" in header.sequence or slow
    # Dixon water images are marked as derived, though nothing is more original.
    derived = "DERIVED" in header.image_type and not {"W", "WATER"}.intersection(header.image_type)
    copy = "moco" in name.stem or "MOCO" in header.image_type
    suppressed = header.fat_suppressed or "water" in name.stem or name.stem[-1:] == ("w",)
    return not spin_echo, not name.unsuppressed, not (derived or copy), suppressed


def _group_runs(volumes: Sequence[Volume]) -> list[list[Volume]]:
    """Volumes with one sequence on one grid, each group in the order of acquisition."""
    runs: list[list[Volume]] = []
    for volume in volumes:
        if why_not_a_phase(volume):
            continue
        if run := next((run for run in runs if run[0].series == volume.series or _alike(run[0], volume)), None):
            run.append(volume)
        else:
            runs.append([volume])
    return [_in_time_order(run) for run in runs]


def _alike(a: Volume, b: Volume) -> bool:
    if quality(a) != quality(b):
        return False
    if a.path:  # files that were named as one exam
        return True
    first, second = a.header, b.header
    settings = ((first.repetition_ms, second.repetition_ms), (first.flip_degrees, second.flip_degrees))
    return (
        all(not (x and y) or math.isclose(x, y, rel_tol=0.15) for x, y in settings)
        and np.allclose(first.orientation, second.orientation, atol=0.05)
        and np.allclose(a.geometry.spacing_mm or 0, b.geometry.spacing_mm or 0, rtol=0.15)
        and math.dist(centre_mm(a.shape, a.geometry), centre_mm(b.shape, b.geometry)) < _FARTHEST_SHIFT_MM
    )


def _in_time_order(run: list[Volume]) -> list[Volume]:
    """By the clock if every series has it, then by a count in the name, then by series number."""
    starts = {volume.series: volume.acquired_s for volume in reversed(run)}
    timed = None not in starts.values()
    return sorted(
        run,
        key=lambda volume: (
            starts[volume.series] if timed else 0,
            volume.name.position if all(other.name.position is not None for other in run) else 0,
        ),
    )


def _choose_in_run(run: list[Volume]) -> Choice:
    if any(volume.name.post_number for volume in run):
        return _by_numbered_names(run)
    first_post = next((index for index, volume in enumerate(run) if _named_post(volume)), len(run))
    before = run[:first_post]
    unnamed = [volume for volume in before if volume.name.timing != "pre"]
    dynamic = any(volume.count > 1 for volume in unnamed) or len(unnamed) >= len(ROLES)
    if first_post < len(run) and not dynamic and not (len(unnamed) == 2 and len(before) > 2):
        posts = [volume for volume in run[first_post:] if volume.name.timing != "pre"]
        posts = max((_same_protocol(post, posts) for post in posts), key=lambda group: min(len(group), 2))
        return _with_pre(run, [*_first_time_points(posts), None, None][:2], "series names")
    return _without_named_posts(before)


def _named_post(volume: Volume) -> bool:
    """A series of many volumes that is called `+C` often starts before the injection."""
    return volume.name.timing == "post" or (volume.name.timing == "enhanced" and volume.count == 1)


def _same_protocol(first: Volume, posts: list[Volume]) -> list[Volume]:
    """A series of many volumes is not interleaved with others; single volumes may be named in any way."""
    return [post for post in posts if post.series == first.series] if first.count > 1 else posts[posts.index(first) :]


def _first_time_points(volumes: list[Volume]) -> list[Volume | None]:
    """The volumes in order, with None where the scanner's count skips one."""
    numbers = [volume.time_point for volume in volumes]
    if not volumes or len(set(numbers) - {None}) < len(volumes) or numbers != sorted(numbers):  # type: ignore[type-var]
        return list(volumes)
    by_number = dict(zip(numbers, volumes, strict=True))
    return [by_number.get((numbers[0] or 0) + step) for step in range(len(ROLES))]


def _by_numbered_names(run: list[Volume]) -> Choice:
    numbered: dict[int, list[Volume]] = {}
    for volume in run:
        if volume.name.post_number:
            numbered.setdefault(volume.name.post_number + volume.index, []).append(volume)
    if 1 not in numbered and 2 in numbered:  # as in "post", "post 2"
        stem = numbered[2][0].name.stem
        numbered[1] = [v for v in run if v.name.timing == "post" and not v.name.post_number and v.name.stem == stem]
    for number in (1, 2):
        if len(twins := numbered.get(number, [])) > 1:
            labels = " and ".join(volume.label for volume in twins)
            return Choice(doubt=f"the choice is ambiguous: {labels} could each be the {ROLE_NAMES[number]} phase")
    return _with_pre(run, [next(iter(numbered.get(number, [])), None) for number in (1, 2)], "series names")


def _with_pre(run: list[Volume], posts: list[Volume | None], basis: str) -> Choice:
    """Of the volumes that may precede the injection: the one named most like the posts, and of those the last."""
    post = next((volume for volume in (*posts, *run) if volume and volume.name.timing in ("post", "enhanced")), run[-1])
    options = [v for v in run if v.name.timing == "pre" or (not v.name.timing and not _is_later(v, post))]
    options = [volume for volume in options if not _is_later(volume, post)] or options
    if not options:
        return Choice((None, *posts), basis)

    def merit(volume: Volume) -> tuple[float, bool, int]:
        likeness = SequenceMatcher(None, volume.name.stem, post.name.stem).ratio()
        return likeness, volume.name.timing == "pre", run.index(volume)

    return Choice((max(options, key=merit), *posts), basis)


def _without_named_posts(run: list[Volume]) -> Choice:
    last_pre = max((index for index, volume in enumerate(run) if volume.name.timing == "pre"), default=None)
    if last_pre is None:
        return _by_order(run)
    pre, later = run[last_pre], run[last_pre + 1 :]
    if not later and pre.count >= len(ROLES):  # the whole run, saved under the name of its first volume
        return _by_order(run[-pre.count :])
    later = later or [volume for volume in run if volume.name.timing != "pre"]
    after_pre = Choice((pre, *[*_first_time_points(later), None, None][:2]), "series names and order")
    if len(later) < len(ROLES):
        return after_pre
    # The named series may be only a check of fat suppression, before a run with a pre-contrast volume of its own.
    into_first, into_second = _rise(pre, later[0]), _rise(later[0], later[1])
    if into_second > 2 * into_first:
        return replace(_by_order(later), basis="order and enhancement")
    if into_first > 2 * into_second or later[0].count == 1:
        return after_pre
    return Choice(doubt=f"the choice is ambiguous: {pre.label} or {later[0].label} could be the pre-contrast phase")


def _by_order(run: list[Volume]) -> Choice:
    dynamic = list(dict.fromkeys(volume.series for volume in run if volume.count >= len(ROLES)))
    if len(dynamic) > 1:
        return Choice(doubt=f"the choice is ambiguous: series {' and '.join(dynamic)} each hold a dynamic run")
    if dynamic:
        own = [volume for volume in run if volume.series == dynamic[0]]
        if own[0] is not run[0] and _rise(before := run[run.index(own[0]) - 1], own[0]) > 2 * _rise(own[0], own[1]):
            return Choice((before, *_first_time_points(own)[:2]), "order and enhancement")
        run = own
    agents = [volume.contrast for volume in run]
    if True in agents[1:] and agents == sorted(agents) and not agents[0]:
        return Choice(
            (*_first_time_points(run[agents.index(True) - 1 :]), None)[:3], "the contrast agent in the headers"
        )
    start = run[0].time_point or 0
    phases = [*[None] * start, *_first_time_points(run), None, None][:3]
    if len(run) < len(ROLES) and not start and phases[:2] == [*run, None][:2]:
        found = f"only {' and '.join(volume.label for volume in run)} could be part of a dynamic run"
        return Choice(doubt=f"a phase is missing, either the pre-contrast (pre) or a post-contrast one: {found}")
    return Choice(tuple(phases), BY_ORDER)


def _is_later(volume: Volume, other: Volume) -> bool:
    return volume.acquired_s is not None and other.acquired_s is not None and volume.acquired_s > other.acquired_s


def _checked_against_clock(choice: Choice) -> Choice:
    for first, second in zip(choice.found, choice.found[1:], strict=False):
        if first.series != second.series and _is_later(first, second):
            return Choice(doubt=f"the choice is ambiguous: {first.label} is named as the earlier phase, "
                          f"but was acquired after {second.label}")  # fmt: skip
    return choice


def _rise(before: Volume, after: Volume) -> float:
    """How much the most enhancing tissue brightens, judged on a few slices. 0 if they cannot be compared."""
    if before.shape != after.shape or before.problem or after.problem:
        return 0.0
    places = range(before.shape[0] // 6, before.shape[0], max(1, before.shape[0] // 7))
    try:
        change = after.read(places) - before.read(places)
    except InputError:  # reading the exam will report it, if it matters
        return 0.0
    change = block_mean(change, (1, *(max(1, length // 64) for length in change.shape[1:])))
    # Movement darkens as much as it brightens; contrast only brightens.
    return max(float(np.quantile(change, 0.999) + min(np.quantile(change, 0.001), 0)), 0.0)
