"""A small plot in a panel, drawn in the application's own colours."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import qt

from bsgi_slicer.panels.widgets import Widget

WIDTH = 310  # fits Slicer's panel as it is at the first start


class Picture:
    """Hidden until something is drawn."""

    def __init__(self) -> None:
        self.widget = qt.QLabel()
        self.widget.hide()

    @contextmanager
    def drawing(self, height: int) -> Iterator[Widget]:
        """A painter on an empty picture, with the pen for text. The picture is shown afterwards."""
        picture, painter = qt.QPixmap(WIDTH, height), qt.QPainter()
        picture.fill(self.widget.palette.color(qt.QPalette.Base))
        painter.begin(picture)
        try:
            painter.setRenderHint(qt.QPainter.Antialiasing)
            painter.setPen(self.widget.palette.color(qt.QPalette.Text))
            yield painter
        finally:
            painter.end()
        self.widget.setFixedHeight(height)  # or a crowded panel would lay it over its neighbours
        self.widget.setPixmap(picture)
        self.widget.show()

    def draw_line(self, painter: Widget, points: Sequence[tuple[int, int]], is_marked: bool) -> None:
        """The pen keeps the line's colour."""
        palette = self.widget.palette
        faint = palette.color(qt.QPalette.Disabled, qt.QPalette.Text)  # which shows on a dark theme too
        painter.setPen(palette.color(qt.QPalette.Highlight) if is_marked else faint)
        for start, end in pairwise(points):
            painter.drawLine(*start, *end)
