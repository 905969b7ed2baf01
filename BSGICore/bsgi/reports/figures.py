"""Figures in one style, as SVG. Matplotlib is imported only when one is drawn."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bsgi.core.files import write_text
from bsgi.reports.page import data_uri

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
NEGATIVE, POSITIVE = COLOURS[:2]
GREY = "#8a94a0"
COLUMN_INCHES = 3.4  # a journal's single column
_UNIT_SQUARE = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02), "aspect": "equal"}
# Fitting margins to the labels takes as long as drawing them, and a unit square's are always the same.
_SQUARE_MARGINS = {"left": 0.15, "bottom": 0.14, "right": 0.98, "top": 0.98}
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "bsgi",  # the same figure gives the same file
    "text.parse_math": False,  # a column may have dollar signs in its name
}


@dataclass
class Chart:
    """A drawn figure. `axes` is for drawing, and is gone once `svg` is there."""

    caption: str
    wide: bool = False
    axes: Any = None
    svg: str = ""

    @property
    def uri(self) -> str:
        return data_uri(self.svg.encode(), "image/svg+xml")

    def save(self, path: Path) -> None:
        write_text(path, self.svg)


@contextmanager
def chart(
    caption: str,
    *,
    wide: bool = False,
    square: bool = False,
    height: float = 3.1,
    grid: tuple[int, int] = (1, 1),
    **labels: Any,
) -> Iterator[Chart]:
    """Draw on the yielded chart's `axes`: an array of them if there is a `grid`. `labels` go to each `Axes.set`.

    A `square` chart runs from 0 to 1 on both axes.
    """
    import warnings

    from matplotlib import rc_context, rcsetup
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    style: Any = _STYLE | {"axes.prop_cycle": rcsetup.cycler(color=COLOURS)}
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        figure = Figure((COLUMN_INCHES * (2 if wide else 1), height), layout=None if square else "constrained")
        canvas: Any = FigureCanvasSVG(figure)
        labels, margins = (_UNIT_SQUARE | labels, _SQUARE_MARGINS) if square else (labels, None)
        drawn = Chart(caption, wide, figure.subplots(*grid, subplot_kw=labels, gridspec_kw=margins))
        yield drawn
        stream = io.StringIO()
        # `savefig` would draw everything twice.
        canvas.print_svg(stream, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    drawn.axes, drawn.svg = None, stream.getvalue()
