"""A small plot of the training loss, with a line for each fold."""

from slicer.i18n import tr as _

from bsgi.core import Update
from bsgi_slicer.panels.picture import WIDTH, Picture

HEIGHT = 120
MARGIN = 6
TITLE = 22


class LossPlot(Picture):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, dict[int, float]] = {}  # by stage: the loss at each column of the plot

    def clear(self) -> None:
        self.lines.clear()
        self.widget.hide()

    def take(self, update: Update) -> None:
        if (loss := update.detail.get("loss")) is None:
            return
        line = self.lines.setdefault(update.stage, {})
        column = MARGIN + (WIDTH - 2 * MARGIN) * update.done // update.total
        if column not in line:
            line[column] = loss
            self._draw(update.stage, loss)

    def _draw(self, stage: str, loss: float) -> None:
        top = max(max(line.values()) for line in self.lines.values()) or 1
        with self.drawing(HEIGHT) as painter:
            painter.drawText(
                MARGIN, TITLE - MARGIN, _("Loss {loss:.3g} (axis: 0 to {top:.3g})").format(loss=loss, top=top)
            )
            for name, line in self.lines.items():
                points = [(x, round(HEIGHT - MARGIN - (HEIGHT - TITLE - MARGIN) * y / top)) for x, y in line.items()]
                self.draw_line(painter, [*points[:-1:4], points[-1]] if len(points) > 40 else points, name == stage)
