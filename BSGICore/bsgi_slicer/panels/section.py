"""One folding part of a panel."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import ctk
import qt
from slicer.i18n import tr as _

from bsgi.errors import BSGIError, InputError
from bsgi_slicer.panels.status import Status
from bsgi_slicer.panels.widgets import Widget, push_button, row, tooltip

if TYPE_CHECKING:
    from bsgi_slicer.panels.panel import Panel


class Section:
    """A subclass adds its rows in `__init__`, and shows the scene's state in `refresh`.

    It is hidden while it `is_empty`, and while the panel is at another modality than its own `modality`, if it has one.
    """

    modality = ""
    is_empty = False

    def __init__(self, panel: "Panel", title: str, collapsed: bool = False, inside: "Section | None" = None) -> None:
        self.panel, self.logic, self.parameters, self.outer = panel, panel.logic, panel.parameters, inside
        self.box = ctk.ctkCollapsibleButton()
        self.box.text = title
        self.box.collapsedHeight = 0
        self._grid, self._folded = qt.QGridLayout(), qt.QVBoxLayout()
        self._grid.setColumnStretch(1, 1)
        layout = qt.QVBoxLayout(self.box)
        layout.addLayout(self._grid)
        layout.addLayout(self._folded)  # what few users need comes after the buttons and the results
        if inside is None:
            panel.layout.addWidget(self.box)
        elif collapsed:
            inside._folded.addWidget(self.box)
        else:
            inside._add_row(self.box)
        self.box.collapsed = collapsed
        self.box.connect("contentsCollapsed(bool)", panel.refresh)
        self.status = Status(panel.refresh)
        self._has_status = False
        self._labels: dict[Widget, Widget] = {}
        panel.sections.append(self)

    @property
    def is_shown(self) -> bool:
        return not self.is_empty and (not self.modality or self.modality == self.panel.modality)

    @property
    def is_open(self) -> bool:
        """Whether the user can see what it holds."""
        return self.is_shown and not self.box.collapsed and (self.outer is None or self.outer.is_open)

    def refresh(self) -> None:
        """Called whenever the settings, the scene or a job's state change. It must be quick and change no setting."""

    def add(self, label: str, widget: Widget, tip: str, key: str = "", option: str = "") -> Widget:
        """Add a row, as wide as the section if `label` is blank. With a `key`, its value is saved with the scene.

        `option` is the command's option for the same thing, without its dashes. Messages then name the row instead.
        """
        if option:
            self.status.fields[option] = f"“{label.rstrip(':')}”"
        widget.toolTip = tooltip(tip)
        self._add_row(widget, label)
        if key:
            self.panel.bind(key, widget)
        return widget

    def suggest(self, button: Widget) -> None:
        """Make `button` the panel's default, if this section is open. The lowest section has the last word."""
        if self.is_open:
            self.panel.suggest(button)

    def show_rows(self, shown: bool, *widgets: Widget) -> None:
        """Show or hide rows that were added, with their labels."""
        for widget in widgets:
            widget.setVisible(shown)
            if widget in self._labels:
                self._labels[widget].setVisible(shown)

    def button(self, text: str, tip: str, action: Callable[[], object]) -> Widget:
        """A button whose action's errors are shown in this section. Place it with `add_buttons`."""
        button = push_button(text, tip)
        button.connect("clicked()", lambda: self.attempt(action))
        return button

    def add_buttons(self, *buttons: Widget) -> None:
        """Add a row of buttons. The section's status line goes under its first such row."""
        self._add_row(row(*buttons))
        if not self._has_status:
            self._add_row(self.status.widget)
            self._has_status = True

    def advanced(self, title: str = "") -> "Section":
        """A folded section inside this one, for what few users need."""
        more = Section(self.panel, title or _("Advanced"), collapsed=True, inside=self)
        more.status = self.status  # it has no row of buttons to put a line of its own under
        return more

    def attempt(self, action: Callable[[], object]) -> None:
        """Run `action`, and show an error that the user can put right in the status line."""
        if not self.status.busy:
            self.status.say("")
        try:
            action()
        except (BSGIError, OSError) as error:
            self.status.fail(error)

    def _add_row(self, widget: Widget, label: str = "") -> None:
        place = self._grid.rowCount()
        if label:
            self._labels[widget] = qt.QLabel(label)
            self._grid.addWidget(self._labels[widget], place, 0)
        self._grid.addWidget(widget, place, 1 if label else 0, 1, 1 if label else 2)


def optional_path(picker: Widget, what: str) -> Path | None:
    """As `chosen_path`, but None for a blank."""
    return chosen_path(picker, what) if picker.currentPath.strip() else None


def chosen_path(picker: Widget, what: str) -> Path:
    """A picker's path. `what` completes "Choose …", for when there is none."""
    if not (text := picker.currentPath.strip().strip('"')):
        raise InputError(_("Choose {what}.").format(what=what))
    path = Path(text).expanduser()
    if not path.is_absolute():  # Slicer's working folder is wherever it was installed
        raise InputError(_("{path} is not a full path. Choose {what}.").format(path=text, what=what))
    return path
