"""The bases of the modules: their description, their panel and their logic."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _, translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleWidget,
)

from bsgi_slicer.panels.bindings import Binding
from bsgi_slicer.panels.cohort_case import OpenCase
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.settings import SettingsSection
from bsgi_slicer.panels.widgets import Note, Widget, signals_blocked
from bsgi_slicer.scene.display import is_in_sight
from bsgi_slicer.scene.records import Node, Parameters, scene_is_changing

_LEAST_WIDTH = 335  # pixels; Slicer makes its panel as narrow as the module allows


class Module(ScriptedLoadableModule):
    def __init__(self, parent: Any, title: str, help_text: str, dependencies: tuple[str, ...] = ("BSGICore",)) -> None:
        super().__init__(parent)
        parent.title = title
        parent.categories = [translate("qSlicerAbstractCoreModule", "BSGI")]
        parent.dependencies = list(dependencies)
        parent.contributors = ["The BSGI contributors"]
        parent.helpText = help_text
        parent.acknowledgementText = _("For research use. Not for diagnosis or treatment.")


class Logic(ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        super().__init__()
        self.parameters = Parameters(self)


class Panel(ScriptedLoadableModuleWidget):
    """A subclass names its `logic_class` and makes its sections in `build`."""

    logic_class: type[Logic]

    @property
    def modality(self) -> str:
        """`gamma`, `mri` or `ultrasound`: whose sections are shown."""
        return self.parameters.get("Modality", "gamma")

    @property
    def is_left(self) -> bool:
        """Whether another module is open. A job that ends then must leave the slice views to it."""
        return bool(slicer.util.mainWindow()) and slicer.util.selectedModule() != self.moduleName

    def build(self) -> None:
        raise NotImplementedError

    def receive(self, volume: Node, segmentation: Node | None = None) -> None:
        """Take up what another module hands over."""
        raise NotImplementedError

    def show_subject(self) -> None:
        """Bring the image that the panel is about into the views, if it is not there."""

    def setup(self) -> None:
        super().setup()
        self.logic: Any = self.logic_class()
        self.parameters: Parameters = self.logic.parameters
        self.sections: list[Section] = []
        self.on_leaving: list[Callable[[], None]] = []  # the module, or one of its tabs
        self._bindings: list[Binding] = []
        self._suggested: Widget | None = None
        self._modalities: list[str] = []
        self._refreshing = True
        self.build()
        self.settings = SettingsSection(self)
        self.layout.addWidget(Note(_("For research use. Not for diagnosis or treatment.")))
        self.layout.addStretch(1)
        self.layout.addStrut(_LEAST_WIDTH)
        self._refreshing = False

        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self.refresh)
        scene = slicer.mrmlScene
        self._observed: tuple[Node, int] | None = None
        self._scene_observers = [
            scene.AddObserver(scene.EndCloseEvent, self._on_scene_closed),
            scene.AddObserver(scene.EndImportEvent, self._on_change),
            scene.AddObserver(scene.NodeAddedEvent, lambda *_event: self._soon.start(0)),
            scene.AddObserver(scene.NodeRemovedEvent, lambda *_event: self._soon.start(0)),
        ]
        self.refresh()
        if getattr(self.parent, "isEntered", False):  # Slicer's Reload does not enter the new panel
            self.enter()

    def enter(self) -> None:
        self.refresh()
        # Or one patient's results would stand beside another's images. A case that is being reviewed stays in sight.
        if not ((case := OpenCase.in_scene()) and is_in_sight(case.volume)):
            self.show_subject()
        if area := _scroll_area():  # it stays where the last module was scrolled to
            area.verticalScrollBar().value = 0

    def exit(self) -> None:
        self._leave()

    def scroll_to(self, widget: Widget) -> None:
        """Bring a part of the panel into view, if this module is open."""
        if widget.visible and (area := _scroll_area()):
            area.ensureWidgetVisible(widget, 0, 0)

    def cleanup(self) -> None:
        self._refreshing = True  # for good: Reload only hides the old controls, and they still send signals
        self._soon.stop()
        for section in self.sections:
            section.status.cancel()
        for tag in self._scene_observers:
            slicer.mrmlScene.RemoveObserver(tag)
        self._observe(None)

    def add_tabs(self, modalities: dict[str, str], choose: Callable[[str], object]) -> None:
        """A tab for each `{modality: title}`. `choose` gets the modality that the user clicks."""
        self._modalities, self.tabs = list(modalities), qt.QTabBar()
        for title in modalities.values():
            self.tabs.addTab(title)
        self.tabs.connect("currentChanged(int)", lambda: self._leave())
        self.tabs.connect("currentChanged(int)", lambda index: choose(self._modalities[index]))
        self.layout.addWidget(self.tabs)

    def bind(self, key: str, widget: Widget) -> None:
        self._bindings.append(Binding(self.parameters, key, widget))

    def suggest(self, button: Widget) -> None:
        """Mark the obvious next step as the panel's one default button."""
        if self._suggested is not None:
            self._suggested.setDefault(False)
        self._suggested = button
        button.setDefault(True)

    def refresh(self) -> None:
        """Show the scene's state in every control and section."""
        if self._refreshing or scene_is_changing():
            return
        self._refreshing = True
        try:
            self._observe(self.parameters.node)
            for binding in self._bindings:
                binding.load()
            for section in self.sections:
                section.refresh()
                section.box.setVisible(section.is_shown)
            if self._modalities:
                with signals_blocked(self.tabs):
                    self.tabs.currentIndex = self._modalities.index(self.modality)
        finally:
            self._refreshing = False

    def _leave(self) -> None:
        for callback in self.on_leaving:
            callback()

    def _observe(self, node: Node | None) -> None:
        if self._observed and self._observed[0] is not node:
            self._observed[0].RemoveObserver(self._observed[1])
            self._observed = None
        if node is not None and self._observed is None:
            self._observed = node, node.AddObserver("ModifiedEvent", self._on_change)

    def _on_change(self, *_event: object) -> None:
        self.refresh()

    def _on_scene_closed(self, *_event: object) -> None:
        for section in self.sections:
            if not section.status.busy:
                section.status.say("")
        self.refresh()


def _scroll_area() -> Widget | None:
    """The one that all modules share."""
    if not (window := slicer.util.mainWindow()):
        return None
    return slicer.util.findChildren(slicer.util.findChild(window, "ModulePanel"), className="QScrollArea")[0]


def hand_over(module: str, volume: Node, segmentation: Node | None = None) -> None:
    """Go on to another BSGI module with this volume and, if there is one, its outlines."""
    slicer.util.getModuleWidget(module).receive(volume, segmentation)  # first, or it would start on another image
    if slicer.util.mainWindow():
        slicer.util.selectModule(module)
