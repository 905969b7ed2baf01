"""The times of injection and acquisition, as a user gives them in place of a header's."""

import re
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from bsgi.core.image import View
from bsgi.errors import InputError

_CLOCK = re.compile(
    r"(?:(?P<day>.*?)[ T,]+)?(?P<hour>\d\d?)[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d*)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
_AS_IN_DICOM = re.compile(r"(\d{8})?(\d\d)(\d\d)(\d\d)(?:\.\d*)?")
_LONGEST_NIGHT = timedelta(hours=8)  # from an injection before midnight to an image after it


def with_times(view: View, acquired: str | datetime | None, injected: str | datetime | None) -> View:
    """A time that names no day, or not unmistakably, belongs to the day of the acquisition."""
    if acquired:
        known = view.acquired.date() if view.acquired else None
        view = replace(view, acquired=_moment(acquired, known or _day(view.date), view))
    if injected:
        # Without the start of the acquisition its day is of no account, as no delay can be worked out.
        moment = _moment(injected, view.acquired.date() if view.acquired else date(1900, 1, 1), view)
        if view.acquired and timedelta(0) < view.acquired - (moment - timedelta(days=1)) < _LONGEST_NIGHT:
            moment -= timedelta(days=1)
        view = replace(view, injected=moment)
    return view


def on_day(text: str, day: str) -> str:
    """A cell's time on `day`, unless the cell unmistakably names its own."""
    found = _parsed(text)
    if not found or not _day(day) or _day(found["day"] or ""):
        return text
    return f"{day} {found.string[found.start('hour') :]}"


def _parsed(text: str) -> re.Match[str] | None:
    packed = _AS_IN_DICOM.fullmatch(text := text.strip())
    return _CLOCK.fullmatch(f"{packed[1] or ''} {':'.join(packed.groups()[1:])}".strip() if packed else text)


def _day(text: str) -> date | None:
    from bsgi.tables.dates import parse_date

    return parse_date(text)


def _moment(given: str | datetime, day: date | None, view: View) -> datetime:
    if isinstance(given, datetime):
        return given
    found = _parsed(given)
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second")) if found else (99, 0, 0)
    if not found or hour > (12 if found["half"] else 23) or max(minute, second) > 59:
        raise InputError(f"{view.source}: {given!r} is not a time. Write it as 09:10, or as 2026-03-01 09:10.")
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    if not (day := _day(found["day"] or "") or day):
        raise InputError(f"{view.source}: the time {given!r} needs a day. Give a `date`, or write 2026-03-01 09:10.")
    return datetime.combine(day, time(hour, minute, second))
