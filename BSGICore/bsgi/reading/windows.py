"""Energy windows, and which of them is the photopeak. Scatter is never added to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.reading.dicom_values import Elements, items, numbers, text

TECHNETIUM_KEV = 140.5
_SCATTER = re.compile(r"scat|streu|compton|(?<![a-z])sc(?![a-z])", re.IGNORECASE)
_TECHNETIUM = re.compile(r"te[ck]h?nec?[tz]?i|99\W?m|tc\W?99|(?<![a-z])tc(?![a-z])|mibi", re.IGNORECASE)


@dataclass(frozen=True)
class Window:
    number: int
    name: str = ""
    ranges_kev: tuple[tuple[float, float], ...] = ()

    @property
    def label(self) -> str:
        ranges = " and ".join(f"{low:.0f}-{high:.0f} keV" for low, high in self.ranges_kev)
        return " ".join(filter(None, (self.name, ranges))) or f"window {self.number}"

    def holds(self, kev: float) -> bool:
        return any(low <= kev <= high for low, high in self.ranges_kev)


def energy_windows(file: Elements, used: list[int]) -> list[Window]:
    """The windows with the numbers in `used`, whether or not the header describes them."""
    described = dict(enumerate(items(file, "EnergyWindowInformationSequence"), start=1))
    return [_window(number, described.get(number) or Elements()) for number in used]


def photopeak(
    path: Path, file: Elements, windows: list[Window], counts: Mapping[int, float]
) -> tuple[Window, list[Flag]]:
    """The window to use, with a flag if only its counts speak for it."""
    peaks = [window for window in windows if not _SCATTER.search(window.name)]
    if len(peaks) > 1 or not all(window.holds(TECHNETIUM_KEV) for window in peaks):
        nuclide = _nuclide(file)
        on_peak = [window for window in peaks if window.holds(TECHNETIUM_KEV)]
        if _TECHNETIUM.search(nuclide):
            peaks = on_peak or [window for window in peaks if not window.ranges_kev]
        elif not nuclide:
            peaks = on_peak or peaks
    if not peaks:
        labels = ", ".join(window.label for window in windows)
        raise InputError(f"{path} has no photopeak window, only scatter or another energy ({labels}).")
    best = max(peaks, key=lambda window: counts[window.number])
    doubt = f"{len(peaks)} energy windows could be the photopeak: the one with most counts is used ({best.label})"
    return best, [Flag("photopeak_in_doubt", doubt)] if len(peaks) > 1 else []


def _window(number: int, item: Elements) -> Window:
    limits = [
        numbers(part, "EnergyWindowLowerLimit") + numbers(part, "EnergyWindowUpperLimit")
        for part in items(item, "EnergyWindowRangeSequence")
    ]
    ranges = tuple((pair[0], pair[1]) for pair in limits if len(pair) == 2 and pair[1] > pair[0])
    return Window(number, text(item, "EnergyWindowName"), ranges)


def _nuclide(file: Elements) -> str:
    agents = items(file, "RadiopharmaceuticalInformationSequence")
    codes = [code for agent in agents for code in items(agent, "RadionuclideCodeSequence")]
    return " ".join(text(code, "CodeMeaning") for code in codes).strip()
