"""What a detector is asked for. Imports no torch, so Slicer's own process can use it."""

from dataclasses import dataclass

from bsgi.errors import InputError

BANDS = ("low", "intermediate", "high")


@dataclass(frozen=True)
class Occlusion:
    """A square window in prepared pixels, its step, and its fill as a share of the mean non-zero pixel."""

    window: int = 2
    stride: int = 1
    fill: float = 0.7

    def __post_init__(self) -> None:
        if not 1 <= self.stride <= self.window:
            raise InputError(f"The occlusion stride is {self.stride}; it must be from 1 to the window, {self.window}.")
        if not 0 <= self.fill < float("inf"):
            raise InputError(f"The occlusion fill is {self.fill}; it must be a share of the mean pixel, 0 or more.")
