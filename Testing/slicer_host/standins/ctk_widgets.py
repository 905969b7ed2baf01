"""CTK's widgets (commontk/CTK, Libs/Widgets), and the parts of Qt that would leave the test."""

import qt

from slicer_host.standins import exposed, forwarded, stored


def row_layout(owner, *widgets):
    layout = qt.QHBoxLayout(owner)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


@exposed("ctk")
class ctkCollapsibleButton(qt.QWidget):
    _SIGNALS = ("contentsCollapsed(bool)",)
    _HEADER_HEIGHT = 26
    collapsedHeight = stored("collapsedHeight", 14)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._text, self._collapsed = "", False
        self._header = qt.QPushButton(self)
        self._header.styleSheet = "text-align: left; padding-left: 6px"
        self._header.setGeometry(0, 0, 2000, self._HEADER_HEIGHT)
        self._header.connect("clicked()", lambda: setattr(self, "collapsed", not self._collapsed))
        self.setContentsMargins(0, self._HEADER_HEIGHT, 0, 0)
        self.setSizePolicy(qt.QSizePolicy.Minimum, qt.QSizePolicy.Preferred)  # never narrower than its contents wish

    @property
    def text(self):
        return self._text

    @text.setter
    def text(self, text):
        self._text = text
        self._draw()

    @property
    def collapsed(self):
        return self._collapsed

    @collapsed.setter
    def collapsed(self, collapsed):
        changed, self._collapsed = collapsed != self._collapsed, collapsed
        self._draw()
        if changed:
            self._emit("contentsCollapsed(bool)", collapsed)

    def _draw(self):
        qt.QTimer.singleShot(0, self._header.raise_)  # over the contents, which are added later
        self._header.text = ("▸  " if self._collapsed else "▾  ") + self._text
        self.minimumHeight = self._HEADER_HEIGHT if self._collapsed else 0
        self.maximumHeight = self._HEADER_HEIGHT if self._collapsed else 100_000


@exposed("ctk")
class ctkSliderWidget(qt.QWidget):
    _SIGNALS = ("valueChanged(double)",)
    minimum, maximum, value, singleStep = (
        forwarded("_spin", name) for name in ("minimum", "maximum", "value", "singleStep")
    )
    pageStep = stored("pageStep", 10.0)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._slider, self._spin = qt.QSlider(qt.Qt.Horizontal), qt.QDoubleSpinBox()
        self._spin.maximum = 99
        row_layout(self, self._slider, self._spin)
        self._spin.connect("valueChanged(double)", self._moved)

    def _moved(self, value):
        self._slider.value = round(99 * (value - self.minimum) / (self.maximum - self.minimum or 1))
        self._emit("valueChanged(double)", value)


@exposed("ctk")
class ctkPathLineEdit(qt.QWidget):
    Dirs, Files, Writable = 0x1, 0x2, 0x20
    DontConfirmOverwrite = 0x4
    AdjustToMinimumContentsLength = 2
    currentPath = forwarded("_edit", "text")
    filters = stored("filters", 0x7)
    options = stored("options", 0)
    nameFilters = stored("nameFilters", ())
    showHistoryButton = stored("showHistoryButton", True)
    sizeAdjustPolicy = stored("sizeAdjustPolicy", 1)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit, browse = qt.QLineEdit(), qt.QToolButton()
        browse.text = "..."
        row_layout(self, self._edit, browse)


@exposed("qt")
class QDesktopServices:
    _opened = []  # noqa: RUF012 - what would have gone to the browser

    @classmethod
    def openUrl(cls, url):
        cls._opened.append(url.toLocalFile() or url.toString())
        return True


@exposed("qt")
class QFileDialog:
    """Nobody is there to answer: a test uses `SelfTest.answering`, which refuses a dialog that Slicer would hide."""

    def _unanswered(*arguments):
        raise AssertionError(f"A file dialog opened: {arguments}")

    getExistingDirectory = getOpenFileName = getOpenFileNames = getSaveFileName = staticmethod(_unanswered)
