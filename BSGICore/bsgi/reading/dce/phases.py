"""Choosing the pre-contrast and first two post-contrast volumes, or saying why the user must."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from bsgi.errors import InputError
from bsgi.reading.dce.candidates import group_runs, quality
from bsgi.reading.dce.grids import block_mean
from bsgi.reading.dce.volumes import Volume

ROLES = ("pre", "post1", "post2")
BY_ORDER = "the order of acquisition"
ROLE_NAMES = ("pre-contrast", "first post-contrast", "second post-contrast")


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
    runs = group_runs(volumes)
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
    if len(set(numbers) - {None}) < len(volumes) or numbers != sorted(numbers):  # type: ignore[type-var]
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
