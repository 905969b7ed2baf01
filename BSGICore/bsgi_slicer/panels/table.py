"""A read-only table of results."""

from collections.abc import Callable, Sequence

import qt

from bsgi_slicer.panels.widgets import Widget, signals_blocked, tooltip

_WIDEST_COLUMN = 190  # pixels; a long name must not push its value out of sight


class ResultTable:
    """As tall as its rows, up to `most_rows`, and hidden while it has none. `selected` gets a clicked row's index."""

    def __init__(self, selected: Callable[[int], object] | None = None, most_rows: int = 12) -> None:
        self.widget = table = qt.QTableWidget()
        self.rows: list[list[str]] = []
        self._content: tuple[object, ...] = ()
        self._selected, self._most_rows = selected, most_rows
        table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        table.setSelectionMode(qt.QAbstractItemView.SingleSelection)
        table.wordWrap = False
        table.setHorizontalScrollMode(qt.QAbstractItemView.ScrollPerPixel)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(qt.QFontMetrics(table.font).height() + 8)
        table.horizontalHeader().setStretchLastSection(True)
        table.horizontalHeader().setHighlightSections(False)
        table.horizontalHeader().setDefaultAlignment(qt.Qt.AlignLeft)
        table.horizontalHeader().setMinimumSectionSize(24)
        table.hide()
        follow_scroll_bar(table, self._fit_height)
        table.connect("itemSelectionChanged()", self._on_selection)

    def show(self, headings: Sequence[str], rows: Sequence[Sequence[object]], tips: Sequence[str] = ()) -> bool:
        """Fill the table, and say whether that changed it. `tips` explain the headings."""
        texts = [[cell_text(cell) for cell in cells] for cells in rows]
        if (content := (list(headings), texts)) == self._content:
            return False
        self._content, self.rows, table = content, texts, self.widget
        with signals_blocked(table):
            table.clear()
            table.setColumnCount(len(headings))
            table.setRowCount(len(texts))
            table.setHorizontalHeaderLabels(list(headings))
            for column, tip in enumerate(tips):
                table.horizontalHeaderItem(column).setToolTip(tooltip(tip))
            for index, cells in enumerate(texts):
                for column, text in enumerate(cells):
                    item = qt.QTableWidgetItem(text)
                    item.setToolTip(tooltip(text))
                    table.setItem(index, column, item)
        for column in range(table.columnCount):
            table.resizeColumnToContents(column)
        for column in range(table.columnCount - 1):
            table.setColumnWidth(column, min(table.columnWidth(column), _WIDEST_COLUMN))
        self._fit_height()
        table.setVisible(bool(texts))
        return True

    def explain_rows(self, tips: Sequence[str]) -> None:
        """A tooltip for the first cell of each row."""
        for index, tip in enumerate(tips):
            self.widget.item(index, 0).setToolTip(tooltip(tip))

    def select(self, index: int) -> None:
        self.widget.selectRow(index)

    def _fit_height(self) -> None:
        table = self.widget
        rows = min(len(self.rows), self._most_rows) * table.verticalHeader().defaultSectionSize
        fit_height(table, table.horizontalHeader().sizeHint.height() + rows)

    def _on_selection(self) -> None:
        if self._selected and self.widget.currentRow() >= 0:
            self._selected(self.widget.currentRow())


def follow_scroll_bar(view: Widget, fit: Callable[[], None]) -> None:
    """Call `fit` when the scroll bar may have come or gone. It waits, because that happens during a resize."""
    timer = qt.QTimer(view)  # which goes with the view, so that nothing fires after Slicer has destroyed that
    timer.setSingleShot(True)
    timer.connect("timeout()", fit)
    view.horizontalScrollBar().connect("rangeChanged(int,int)", lambda: timer.start(0))


def fit_height(view: Widget, contents: int) -> None:
    """Make a table or a tree as tall as its contents, and its scroll bar if it has one, which would hide a row."""
    bar = view.horizontalScrollBar()
    view.setFixedHeight(contents + 2 * view.frameWidth + (bar.sizeHint.height() if bar.maximum else 0))


def cell_text(value: object) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)
