"""Rows of results as table nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import slicer

from bsgi_slicer.scene.hierarchy import file_beside
from bsgi_slicer.scene.records import Node


def add_table(name: str, sibling: Node) -> Node:
    """An empty table, where `sibling` is in the subject hierarchy."""
    table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", name)
    file_beside(table, sibling)
    return table


def fill_table(table: Node, rows: Sequence[Mapping[str, Any]]) -> None:
    """Replace what `table` holds. The columns are the first row's keys, and None is an empty cell."""
    with slicer.util.NodeModify(table):
        table.RemoveAllColumns()
        for heading in rows[0] if rows else ():
            column = table.AddColumn()  # of text: a column of numbers is saved with six digits
            column.SetName(heading)
            column.SetNumberOfValues(len(rows))
            for index, row in enumerate(rows):
                column.SetValue(index, "" if row[heading] is None else str(row[heading]))
