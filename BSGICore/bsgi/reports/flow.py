"""The flow diagram of a paper: from a run's inputs, past what was left out, to the cases that were analysed."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any, NamedTuple

from bsgi.reports.figures import GREY, Chart, chart

_LINE_INCHES = 0.155
_MAIN, _SIDE = 0.27, 0.56  # the middle of the main boxes and the left of the others, as shares of the width
_LETTERS = 48
_GAP = 2.0  # lines


class Stage(NamedTuple):
    """A box of the diagram. `left_out` counts, by reason, what does not reach the next one."""

    text: str
    left_out: Mapping[str, int] = {}


def flow_chart(stages: Sequence[Stage]) -> Chart:
    """Reasons with a count of zero are not shown."""
    texts = [_wrapped(stage.text.splitlines()) for stage in stages]
    asides = [_wrapped([f"{count:,} {why}" for why, count in stage.left_out.items() if count]) for stage in stages]
    heights = [text.count("\n") + 2 for text in texts]
    gaps = [_GAP + (aside.count("\n") + 2 if aside else 0) for aside in asides]
    total = sum(heights) + sum(gaps[:-1])
    caption = "From the inputs to the cases that were analysed."
    with chart(caption, wide=True, height=_LINE_INCHES * total + 0.3, xlim=(0, 1), ylim=(total, 0)) as drawn:
        axes, top = drawn.axes, 0.0
        axes.figure.set_layout_engine("none")
        axes.set_position((0, 0.03, 1, 0.94))
        axes.set_axis_off()
        for number, (text, aside, height, gap) in enumerate(zip(texts, asides, heights, gaps, strict=True)):
            _box(axes, _MAIN, top + height / 2, text, "center", "#eaf2f8")
            top += height
            if number < len(stages) - 1:
                _arrow(axes, (_MAIN, top), (_MAIN, top + gap))
            if aside:
                _arrow(axes, (_MAIN, top + gap / 2), (_SIDE - 0.012, top + gap / 2))
                _box(axes, _SIDE, top + gap / 2, aside, "left", "white")
            top += gap
    return drawn


def _wrapped(lines: Sequence[str]) -> str:
    return "\n".join(fill(line, _LETTERS) for line in lines)


def _box(axes: Any, x: float, y: float, text: str, align: str, colour: str) -> None:
    frame = {"boxstyle": "square,pad=0.6", "facecolor": colour, "edgecolor": GREY, "linewidth": 0.7}
    axes.text(x, y, text, ha=align, va="center", linespacing=1.3, bbox=frame)


def _arrow(axes: Any, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": GREY, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style, zorder=1)
