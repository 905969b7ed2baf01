"""A bar for each feature that drove a prediction."""

from collections.abc import Mapping

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.picture import WIDTH, Picture

NAME_WIDTH = 160
VALUE_WIDTH = 42
GAP = 6
TOWARDS_POSITIVE, TOWARDS_NEGATIVE = "#d55e00", "#0072b2"  # told apart with any colour vision


class DriverPlot(Picture):
    def __init__(self) -> None:
        super().__init__()
        self.bars: dict[str, float] = {}

    def show(self, title: str, drivers: Mapping[str, float]) -> None:
        """`drivers` are changes of the log-odds. Those too small to print are left out."""
        self.bars = {name: move for name, move in drivers.items() if abs(move) >= 0.005}
        metrics = qt.QFontMetrics(self.widget.font)
        line = metrics.height() + 2
        half = (WIDTH - NAME_WIDTH - VALUE_WIDTH - 2 * GAP) // 2
        zero, bottom = NAME_WIDTH + GAP + half, line * (len(self.bars) + 1) + GAP
        longest = max(map(abs, self.bars.values()), default=1)

        def write(text: str, left: int, top: int, width: int, to_the_right: bool) -> None:
            text = metrics.elidedText(text, qt.Qt.ElideMiddle, width)
            indent = width - metrics.horizontalAdvance(text) if to_the_right else 0
            painter.drawText(left + indent, top + metrics.ascent(), text)

        with self.drawing(bottom + line + GAP) as painter:
            write(title, GAP, GAP // 2, WIDTH - 2 * GAP, False)
            for index, (name, move) in enumerate(self.bars.items(), start=1):
                top, length = line * index + GAP, max(round(half * abs(move) / longest), 1)
                colour = qt.QColor(TOWARDS_POSITIVE if move > 0 else TOWARDS_NEGATIVE)
                painter.fillRect(zero if move > 0 else zero - length, top + 2, length, line - 5, colour)
                write(name.removeprefix("original_"), GAP, top, NAME_WIDTH - GAP, True)
                write(f"{move:+.2f}", WIDTH - VALUE_WIDTH - GAP, top, VALUE_WIDTH, True)
            painter.drawLine(zero, line + GAP, zero, bottom)
            write(_("← negative"), GAP, bottom + 2, zero - 2 * GAP, True)
            write(_("positive →"), zero + GAP, bottom + 2, WIDTH - zero - GAP, False)
