"""Controls that keep their values on the parameter node, so that settings are saved with the scene."""

from typing import Any

from bsgi_slicer.panels.widgets import Widget, set_choice, text_box
from bsgi_slicer.scene.records import Parameters, scene_is_changing

# Each kind of control: the property that holds its value, and the signal that it has changed.
_KINDS = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QComboBox": ("currentData", "currentIndexChanged(int)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "ctkSliderWidget": ("value", "valueChanged(double)"),
    "qMRMLNodeComboBox": ("currentNodeID", "currentNodeChanged(vtkMRMLNode*)"),
}


class Binding:
    """Ties one control to one key. The value that the control has now is the default, which a new scene restores."""

    def __init__(self, parameters: Parameters, key: str, widget: Widget) -> None:
        if widget.className() == "ctkPathLineEdit":
            widget = text_box(widget)
        self._parameters, self._key, self._widget = parameters, key, widget
        self._property, signal = _KINDS[widget.className()]
        self._default = self._value()
        self._loading = False
        widget.connect(signal, self._store)

    def load(self) -> None:
        self._loading = True
        try:
            if self._property == "currentNodeID":
                self._widget.setCurrentNode(self._parameters.reference(self._key))
            elif (value := self._parameters.get(self._key, self._default)) != self._value():
                self._set(value)
        finally:
            self._loading = False

    def _value(self) -> Any:
        return getattr(self._widget, self._property)

    def _set(self, value: Any) -> None:
        if self._property == "currentData":
            set_choice(self._widget, value)
        else:
            setattr(self._widget, self._property, value)

    def _store(self) -> None:
        if self._loading or scene_is_changing():
            return
        if self._property == "currentNodeID":
            self._parameters.set_reference(self._key, self._widget.currentNode())
        else:
            self._parameters.set(self._key, self._value())
