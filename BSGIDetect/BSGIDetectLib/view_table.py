"""A table with a row for each view, whose cells are controls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Widget, choice, signals_blocked, tooltip
from bsgi_slicer.scene.records import Node


@dataclass(frozen=True)
class Column:
    """`read` gives a view's text. With `options`, it is a drop-down list's value, and `write` takes a new one."""

    heading: str
    tip: str
    read: Callable[[Node], str]
    options: Mapping[str, str] | None = None
    write: Callable[[Node, str], object] | None = None


class ViewTable(ResultTable):
    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__(most_rows=6)
        self.widget.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._columns = [Column(_("Image"), _("The volume's name."), lambda node: node.GetName()), *columns]
        self._nodes: Sequence[Node] = ()
        self._lists: dict[tuple[int, int], Widget] = {}

    def control(self, node: Node, heading: str) -> Widget:
        return self._lists[self._nodes.index(node), [each.heading for each in self._columns].index(heading)]

    def show_views(self, nodes: Sequence[Node]) -> None:
        self._nodes, columns = nodes, self._columns
        rows = [["" if column.options else column.read(node) for column in columns] for node in nodes]
        if self.show([column.heading for column in columns], rows, [column.tip for column in columns]):
            self._add_lists()
        for (row, place), box in self._lists.items():
            value = columns[place].read(nodes[row])
            with signals_blocked(box):
                if box.findData(value) < 0:
                    box.addItem(value, value)
                box.setCurrentIndex(box.findData(value))

    def _add_lists(self) -> None:
        self._lists = {}
        for place, column in enumerate(self._columns):
            for row in range(len(self._nodes)) if column.options else ():
                box = choice(column.options or {})
                box.toolTip = tooltip(column.tip)
                box.connect("currentIndexChanged(int)", partial(self._on_choice, row, place))
                self.widget.setCellWidget(row, place, box)
                self.widget.setColumnWidth(place, box.sizeHint.width())
                self._lists[row, place] = box

    def _on_choice(self, row: int, place: int, _index: int) -> None:
        if write := self._columns[place].write:
            write(self._nodes[row], self._lists[row, place].currentData)
