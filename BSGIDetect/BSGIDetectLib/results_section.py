"""The scores, the heatmaps' legend and opacity, and the ways onward."""

from pathlib import Path

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.panels.section import Section, optional_path
from bsgi_slicer.panels.table import fit_height, follow_scroll_bar
from bsgi_slicer.panels.widgets import Note, Widget, open_file, signals_blocked, slider, tooltip
from bsgi_slicer.scene.display import DEFAULT_OPACITY, set_opacity
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.views import heatmaps_of
from BSGIDetectLib.results import result_of
from BSGIDetectLib.score_rows import ScoreRow, headings, score_rows

MOST_ROWS = 14
_WIDEST_NAME = 150  # pixels; a long name must not push its score out of sight


class ResultsSection(Section):
    def __init__(self, detection: Section) -> None:
        super().__init__(detection.panel, _("Results"), inside=detection)
        self.rows: list[ScoreRow] = []
        self.items: list[tuple[Widget, ScoreRow]] = []
        self.tree = self.add("", qt.QTreeWidget(), _("Click a row to show it."))
        self.tree.setHeaderLabels(list(headings()))
        for column, tip in enumerate(headings().values()):
            self.tree.headerItem().setToolTip(column, tooltip(tip))
        self.tree.indentation, self.tree.uniformRowHeights = 12, True
        self.tree.header().setMinimumSectionSize(24)
        follow_scroll_bar(self.tree, self._fit_height)
        self.tree.connect("itemSelectionChanged()", self._on_selection)
        self.tree.connect("itemExpanded(QTreeWidgetItem*)", self._fit)
        self.tree.connect("itemCollapsed(QTreeWidgetItem*)", self._fit)
        self.caveat = self.add("", Note(), _("The model that gave these scores."))
        self.all_button = self.button(_("All views"), _("Show the whole study again."), self._show_all)
        tip = _("Write the study's report, with outlines and measurements, and open it in the browser.")
        self.report_button = self.button(_("Report"), tip, self._report)
        tip = _("Go on to BSGI Segment with the selected view, or else the one with the highest score.")
        self.outline_button = self.button(_("Outline lesion"), tip, lambda: hand_over("BSGISegment", self._best_view()))
        self.add_buttons(self.all_button, self.report_button, self.outline_button)
        self.flags = self.add("", Note(), _("Problems with an image, or why it has no score."))
        tip = _("How strongly the heatmaps cover the images.")
        self.opacity = self.add(_("Heatmap opacity:"), slider(DEFAULT_OPACITY, 0, 1, 0.05), tip, "Opacity")
        self.opacity.connect("valueChanged(double)", self._on_opacity)
        self.legend = self.add("", Note(), _("The colour bar in each view gives the values."))

    def refresh(self) -> None:
        views = self.logic.views()
        if (rows := score_rows(views)) != self.rows:
            self._fill(rows)
        self.is_empty = not rows
        if not rows:
            return
        results = [result_of(node) for node in views]
        result = next(each for each in results if each)
        self.caveat.say(_("Model “{name}”. {caveat}").format(**result["model"]))
        self.caveat.setVisible(result["model"]["checksum"] != self.panel.run.chooser.checksum)  # or it is said above
        meaning = _("Heatmap, from clear through red and yellow to white: {meaning}.")
        self.legend.say(meaning.format(meaning=result["heatmap_meaning"][:1].lower() + result["heatmap_meaning"][1:]))
        self.show_rows(any(map(heatmaps_of, views)), self.opacity, self.legend)
        self.report_button.enabled = not self.status.busy
        if all(results):
            self.suggest(self.outline_button)

    def select(self, row: ScoreRow) -> None:
        self.tree.setCurrentItem(next(item for item, each in self.items if each is row))

    def _fill(self, rows: list[ScoreRow]) -> None:
        with signals_blocked(self.tree):
            self.tree.clear()
            self.rows, self.items = rows, []
            for row in rows:
                item = self._item(row)
                self.tree.addTopLevelItem(item)
                item.setExpanded(any(not child.projection for child in row.children))
        flagged = [f"⚠ {row.name}: {note}" for _item, row in self.items for note in row.notes]
        self.flags.say("\n".join(flagged))
        self.flags.setVisible(bool(flagged))
        self._fit()

    def _item(self, row: ScoreRow) -> Widget:
        item = qt.QTreeWidgetItem()
        for column, text in enumerate(row.cells):
            item.setText(column, text)
        item.setToolTip(0, tooltip("\n".join(row.notes)))
        self.items.append((item, row))
        for child in row.children:
            item.addChild(self._item(child))
        return item

    def _fit(self) -> None:
        for column in range(self.tree.columnCount):
            self.tree.resizeColumnToContents(column)
        self.tree.setColumnWidth(0, min(self.tree.columnWidth(0), _WIDEST_NAME))
        self._fit_height()

    def _fit_height(self) -> None:
        shown = len(self.rows) + sum(item.childCount() for item, _row in self.items if item.isExpanded())
        rows = min(shown, MOST_ROWS) * max(self.tree.sizeHintForRow(0), 0)
        fit_height(self.tree, self.tree.header().sizeHint.height() + rows + 2)

    def _selected(self) -> ScoreRow | None:
        return next((row for item, row in self.items if item.isSelected()), None)

    def _on_selection(self) -> None:
        if row := self._selected():
            self.logic.show(row.nodes, row.projection)

    def _on_opacity(self, opacity: float) -> None:
        set_opacity([heatmap for node in self.logic.study() for heatmap in heatmaps_of(node)], opacity)

    def _show_all(self) -> None:
        self.tree.clearSelection()
        self.logic.show(self.logic.views())

    def _best_view(self) -> Node:
        row = self._selected()
        return max(row.nodes if row else self.logic.views(), key=lambda node: (result_of(node) or {}).get("score") or 0)

    def _report(self) -> None:
        folder = optional_path(self.panel.run.reports, _("a folder for reports"))
        self.status.run(lambda: self.logic.start_report(folder).on_done(self._open_report))

    def _open_report(self, report: Path) -> None:
        self.status.say(_("The report, tables and NRRD files are in {folder}").format(folder=report.parent))
        open_file(report)
