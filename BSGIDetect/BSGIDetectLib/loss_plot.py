"""A small plot of the training loss, with a line for each fold."""

from itertools import pairwise

import qt
from slicer.i18n import tr as _

from bsgi.progress import Update

SIZE = (400, 110)
MARGIN = 6


class LossPlot:
    def __init__(self) -> None:
        self.widget = qt.QLabel()
        self.widget.minimumWidth = 1
        self.clear()

    def clear(self) -> None:
        self.lines: dict[str, dict[int, float]] = {}  # by stage: the loss at each column of the plot
        self.widget.hide()

    def take(self, update: Update) -> None:
        if (loss := update.detail.get("loss")) is None:
            return
        line = self.lines.setdefault(update.stage, {})
        column = MARGIN + (SIZE[0] - 2 * MARGIN) * update.done // update.total
        if column not in line:
            line[column] = loss
            self._draw(update.stage, loss)

    def _draw(self, stage: str, loss: float) -> None:
        top = max(max(line.values()) for line in self.lines.values()) or 1
        picture = qt.QPixmap(*SIZE)
        picture.fill(self.widget.palette.color(qt.QPalette.Base))
        painter = qt.QPainter()
        painter.begin(picture)
        painter.setRenderHint(qt.QPainter.Antialiasing)
        for name, line in self.lines.items():
            painter.setPen(self.widget.palette.color(qt.QPalette.Highlight if name == stage else qt.QPalette.Mid))
            points = [(x, round(SIZE[1] - MARGIN - (SIZE[1] - 2 * MARGIN) * y / top)) for x, y in line.items()]
            for start, end in pairwise([*points[:-1:4], points[-1]] if len(points) > 40 else points):
                painter.drawLine(*start, *end)
        painter.setPen(self.widget.palette.color(qt.QPalette.Text))
        painter.drawText(SIZE[0] // 2, 18, _("Loss {loss:.3g} (axis: 0 to {top:.3g})").format(loss=loss, top=top))
        painter.end()
        self.widget.setPixmap(picture)
        self.widget.show()
