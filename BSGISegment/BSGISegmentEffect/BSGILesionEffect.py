"""The Segment Editor effect. Slicer runs this file under its folder's name, so the folder holds nothing else."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import vtk
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect
from slicer.i18n import tr as _

from BSGISegmentLib import EFFECT_NAME, new_effect

if TYPE_CHECKING:
    from BSGISegmentLib.lesion_tool import LesionTool


class BSGILesionEffect(AbstractScriptedSegmentEditorEffect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = EFFECT_NAME
        scriptedEffect.title = _("BSGI lesion")
        scriptedEffect.perSegment = True
        scriptedEffect.requireSegments = False
        super().__init__(scriptedEffect)

    @cached_property
    def tool(self) -> "LesionTool":
        """Made on first use, so that an editor in which nobody picks this effect loads no SciPy."""
        from BSGISegmentLib.lesion_tool import LesionTool

        return LesionTool(self.scriptedEffect)

    def clone(self) -> Any:
        return new_effect()

    def icon(self) -> Any:
        """Of a fixed size: Slicer makes the cursor of the icon's first size without looking, and an SVG has none."""
        drawing = qt.QIcon(str(Path(__file__).parents[1] / "Resources" / "Icons" / "BSGISegment.svg"))
        return qt.QIcon(drawing.pixmap(qt.QSize(21, 21)))

    def helpText(self) -> str:
        return _(
            "<html>Outline a hot spot in a breast gamma image.<br>"
            "<b>Apply</b> outlines the best candidate. <b>Click</b> to pick another or to start a new lesion, "
            "and move <b>Level</b> to tighten or widen it. For research use.</html>"
        )

    def setupOptionsFrame(self) -> None:
        """The controls come with the tool."""

    def setMRMLDefaults(self) -> None:
        """A parameter that is not set has the default of `bsgi.segmentation.OutlineSettings`."""

    def updateMRMLFromGUI(self) -> None:
        """Each control sets its own parameter."""

    def updateGUIFromMRML(self) -> None:
        if self.scriptedEffect.active():
            self.tool.refresh()

    def activate(self) -> None:
        self.tool.refresh()

    def deactivate(self) -> None:
        if "tool" in vars(self):
            self.tool.forget()

    def sourceVolumeNodeChanged(self) -> None:
        self.deactivate()
        self.updateGUIFromMRML()

    def layoutChanged(self) -> None:
        self.updateGUIFromMRML()

    def processInteractionEvents(self, interactor: Any, event: int, view: Any) -> bool:
        if event != vtk.vtkCommand.LeftButtonPressEvent or view.className() != "qMRMLSliceWidget":
            return False
        if interactor.GetShiftKey() or interactor.GetControlKey() or interactor.GetAltKey():  # these move the view
            return False
        self.tool.click(view, interactor.GetEventPosition())
        return True

    def processViewNodeEvents(self, _node: Any, _event: int, view: Any) -> None:
        if view.className() == "qMRMLSliceWidget":
            self.tool.overlay.redraw(view)
