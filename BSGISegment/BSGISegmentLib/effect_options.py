"""The effect's controls, and their values as effect parameters."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import ctk
import qt
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi.segmentation import LEVEL_RANGES, RANGES, USUAL_LEVELS, OutlineSettings
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.status import Status
from bsgi_slicer.panels.table import ResultTable


class _Constant(NamedTuple):
    method: str
    step: float
    label: str
    tip: str


def _constants() -> dict[str, _Constant]:
    """By their names in `OutlineSettings`."""
    return {
        "min_score": _Constant("default", 0.25, _("Lowest strength:"), _("Without a heatmap, a lesion needs this.")),
        "min_mark": _Constant("default", 0.02, _("Lowest heatmap:"), _("After a Run, a lesion needs this value.")),
        "sigma_pixels": _Constant("thesis", 0.5, _("Blur:"), _("The Gaussian's standard deviation, in pixels.")),
        "threshold": _Constant("thesis", 0.01, _("Threshold:"), _("As a share of the breast's maximum.")),
        "sphericity_margin": _Constant("thesis", 0.05, _("Margin:"), _("Two sphericities this close count as equal.")),
        "crop_pixels": _Constant("thesis", 2, _("Crop:"), _("The side of the square that is outlined, in pixels.")),
    }


class EffectOptions:
    """Parameters are `method`, `level_default`, `level_thesis`, `stage`, `use_detection` and the constants' names."""

    def __init__(self, effect: Any, pick: Callable[[int], object]) -> None:
        self._effect = effect
        self.method = widgets.choice({"default": _("Default"), "thesis": _("Thesis (as published)")})
        self.level = widgets.slider(USUAL_LEVELS["default"], *LEVEL_RANGES["default"], 0.01)
        stages = {"breast": _("Breast"), "threshold": _("Threshold"), "candidates": _("Candidates")}
        self.stage = widgets.choice(stages | {"contour": _("Contour")})
        self.candidates = ResultTable(pick, most_rows=3)
        self.apply, self.apply_all = (
            widgets.push_button(_("Apply"), ""),
            widgets.push_button(_("Apply all lesions"), ""),
        )
        self.use_detection = qt.QCheckBox(_("Use BSGI Detect's result"))
        self.constants = {
            name: widgets.number(getattr(OutlineSettings, name), *RANGES[name], constant.step)
            for name, constant in _constants().items()
        }
        self.status = Status(lambda: None)
        self._lay_out()

        self.method.connect("currentIndexChanged(int)", lambda: effect.setParameter("method", self.method.currentData))
        self.stage.connect("currentIndexChanged(int)", lambda: effect.setParameter("stage", self.stage.currentData))
        self.use_detection.connect("toggled(bool)", lambda on: effect.setParameter("use_detection", int(on)))
        self.level.connect(
            "valueChanged(double)", lambda at: effect.setParameter(f"level_{self.method.currentData}", at)
        )
        for name, box in self.constants.items():
            kind = "int" if isinstance(getattr(OutlineSettings, name), int) else "double"
            box.connect(f"valueChanged({kind})", partial(effect.setParameter, name))

    def _lay_out(self) -> None:
        tips = {
            self.method: _("Default flattens the background first. Thesis keeps the published steps and constants."),
            self.level: _(
                "Higher is tighter. Default: from local background (0) to peak (1). Thesis: times the crop's mean."
            ),
            self.stage: _("Which stage of the search is drawn over the image."),
            self.apply: _("Keep the yellow outline as a segment. It replaces an earlier outline of the same lesion."),
            self.apply_all: _("Keep every candidate that counts as a lesion, each as a segment."),
            self.use_detection: _("After a Run in BSGI Detect, its heatmap helps to find and outline the lesions."),
        }
        for widget, tip in tips.items():
            widget.toolTip = widgets.tooltip(tip)
        self._effect.addLabeledOptionsWidget(_("Level:"), self.level)
        advanced = ctk.ctkCollapsibleButton()
        advanced.text = _("Advanced")
        advanced.collapsedHeight = 0
        form = qt.QFormLayout(advanced)
        form.addRow(_("Method:"), self.method)
        form.addRow(_("Show:"), self.stage)
        form.addRow(self.use_detection)
        for name, constant in _constants().items():
            self.constants[name].toolTip = widgets.tooltip(constant.tip)
            form.addRow(constant.label, self.constants[name])
        advanced.collapsed = True
        for widget in (self.candidates.widget, widgets.row(self.apply, self.apply_all), self.status.widget, advanced):
            self._effect.addOptionsWidget(widget)

    def value(self, name: str, default: Any) -> Any:
        if not self._effect.parameterDefined(name):
            return default
        text = self._effect.parameter(name)
        try:
            return text if isinstance(default, str) else type(default)(float(text))
        except (ValueError, OverflowError):
            raise InputError(_("The parameter {name} is {text}, not a number.").format(name=name, text=text)) from None

    def settings(self) -> OutlineSettings:
        method = self.value("method", "default")
        constants = {name: self.value(name, getattr(OutlineSettings, name)) for name in self.constants}
        return OutlineSettings(method, self.value(f"level_{method}", USUAL_LEVELS.get(method, 0.0)), **constants)

    def load(self, settings: OutlineSettings) -> None:
        with widgets.signals_blocked(self.method, self.level, self.stage, self.use_detection, *self.constants.values()):
            widgets.set_choice(self.method, settings.method)
            widgets.set_choice(self.stage, self.value("stage", "candidates"))
            self.level.minimum, self.level.maximum = LEVEL_RANGES[settings.method]
            self.level.value = settings.contour_level
            self.use_detection.checked = self.value("use_detection", True)
            self.use_detection.enabled = settings.method == "default"
            for name, constant in _constants().items():
                self.constants[name].value = getattr(settings, name)
                self.constants[name].enabled = constant.method == settings.method
