"""Small controls, made one way for all panels."""

import html
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

Widget = Any  # PythonQt's classes carry no types


def tooltip(text: str) -> str:
    """Text for a tooltip: wrapped, and never taken for markup."""
    return f"<p>{html.escape(text).replace(chr(10), '<br>')}</p>" if text else ""


class Note(qt.QLabel):
    """A wrapping label whose text stays plain and can be copied.

    It sets its own height: from a module's second visit on, Slicer's panel no longer asks how tall wrapped text is.
    """

    def __init__(self, text: str = "") -> None:
        qt.QLabel.__init__(self)
        self.setTextFormat(qt.Qt.PlainText)
        self.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.wordWrap = True
        self.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)  # else a long path widens the panel
        self.say(text)

    def say(self, text: str) -> None:
        self.text = text
        self.resizeEvent(None)

    def resizeEvent(self, _event: object) -> None:
        self.setMinimumHeight(0)  # or the answer below is never less than the last one
        self.setFixedHeight(self.heightForWidth(self.width) if self.text else 0)


def push_button(text: str, tip: str) -> Widget:
    button = qt.QPushButton(text)
    button.toolTip = tooltip(tip)
    # A button that is disabled by its click would pass the focus on, and the panel would scroll to wherever that is.
    button.focusPolicy = qt.Qt.TabFocus
    return button


def row(*widgets: Widget) -> Widget:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, int(widget.className() != "QPushButton"))  # a button takes only what is left over
    return holder


def choice(options: Mapping[str, str]) -> Widget:
    """A drop-down list of `{value: text}`. `currentData` is the chosen value."""
    box = qt.QComboBox()
    box.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)  # else a long entry widens the panel
    for value, text in options.items():
        box.addItem(text, value)
    return box


def set_choice(box: Widget, value: str | None) -> None:
    """Show `value`, or the first entry if there is no such."""
    box.setCurrentIndex(max(box.findData(value), 0))


@contextmanager
def signals_blocked(*controls: Widget) -> Iterator[None]:
    """Change controls without their signals, as when they are brought up to date."""
    before = [control.blockSignals(True) for control in controls]
    try:
        yield
    finally:
        for control, was_blocked in zip(controls, before, strict=True):
            control.blockSignals(was_blocked)


def count(maximum: int) -> Widget:
    """A spin box whose 0 reads "Automatic"."""
    box = number(0, 0, maximum)
    box.specialValueText = _("Automatic")
    return box


def number(value: float, minimum: float, maximum: float, step: float = 1, suffix: str = "") -> Widget:
    """A spin box of whole numbers if `value` is an int, else of decimals."""
    box = qt.QSpinBox() if isinstance(value, int) else qt.QDoubleSpinBox()
    box.setRange(minimum, maximum)
    box.singleStep, box.suffix, box.value = step, suffix, value
    return box


def slider(value: float, minimum: float, maximum: float, step: float) -> Widget:
    control = ctk.ctkSliderWidget()
    control.minimum, control.maximum, control.singleStep, control.value = minimum, maximum, step, value
    control.pageStep = 5.0 * step
    return control


def node_selector(*node_types: str) -> Widget:
    """A list of the scene's nodes of these classes and their subclasses. It starts at None."""

    def let_go(node: object) -> None:
        if node is selector.currentNode():  # or Slicer would choose its neighbour, which may be another patient's
            selector.setCurrentNode(None)

    selector = slicer.qMRMLNodeComboBox()
    selector.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)  # else a long name widens the panel
    selector.nodeTypes = list(node_types)
    selector.noneEnabled, selector.addEnabled, selector.removeEnabled = True, False, False
    selector.setMRMLScene(slicer.mrmlScene)
    selector.setCurrentNode(None)  # Slicer starts at the scene's first node, which the user could then not choose
    selector.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", let_go)
    return selector


def folder_picker() -> Widget:
    return _path_picker(ctk.ctkPathLineEdit.Dirs)


def file_picker(name_filters: Sequence[str] = (), may_be_new: bool = False) -> Widget:
    """`name_filters` are Qt's, such as "Tables (*.csv *.xlsx)"."""
    picker = _path_picker(ctk.ctkPathLineEdit.Files | (ctk.ctkPathLineEdit.Writable if may_be_new else 0))
    picker.nameFilters = list(name_filters)
    return picker


def table_picker() -> Widget:
    return file_picker([_("Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xlsb *.xls *.ods)")])


def _path_picker(filters: int) -> Widget:
    picker = ctk.ctkPathLineEdit()
    picker.filters = filters
    picker.showHistoryButton = False
    picker.sizeAdjustPolicy = ctk.ctkPathLineEdit.AdjustToMinimumContentsLength
    return picker


def text_box(picker: Widget) -> Widget:
    """The line edit inside a path picker, which reports every change.

    The picker's own signal is silent when it is cleared, and for a path that fits no name filter, such as "A.CSV".
    """
    return slicer.util.findChildren(picker, className="QLineEdit")[0]


def ask_for_folder(title: str) -> str:
    """Blank if the user cancels. A dialog belongs to the main window, because a folded section hides its children."""
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)


def ask_for_new_file(title: str, name: str) -> Path | None:
    """A file to write, with the ending of the suggested `name`. Qt adds none on Linux."""
    ending = Path(name).suffix
    if not (typed := qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, name, f"*{ending}")):
        return None
    if typed.lower().endswith(ending):
        return Path(typed)
    path = Path(typed + ending)
    question = _("{name} exists. Replace it?").format(name=path.name)
    return path if not path.exists() or slicer.util.confirmYesNoDisplay(question) else None


def open_file(path: Path) -> None:
    """Show a report or a folder in the system's own program."""
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
