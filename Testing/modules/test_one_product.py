"""What all three panels have in common."""

import ast
from pathlib import Path

import pytest

from slicer_host.host import MODULE_FOLDERS

MODULES = pytest.mark.parametrize(
    "module", ["BSGIDetect", "BSGISegment", "BSGIReceptor", "BSGIUltrasound"], ids=str.lower
)
CONTROLS = {"QPushButton", "QCheckBox", "QComboBox", "QLineEdit", "QSpinBox", "QDoubleSpinBox"}
COMPOUND = {"ctkPathLineEdit", "ctkSliderWidget", "qMRMLNodeComboBox"}


def controls(widget, explained=False):
    """Each control, and whether it or a widget around it has a tooltip."""
    import qt

    for child in widget.children():
        if not isinstance(child, qt.QWidget) or child is getattr(widget, "_header", None):
            continue
        if child.className() in CONTROLS | COMPOUND:
            yield child, explained or bool(child.toolTip)
        else:
            yield from controls(child, explained or bool(child.toolTip))


def panel_controls(panel):
    """Not by the panel's parent, which after a Reload also holds the old panel's hidden controls."""
    boxes = [section.box for section in panel.sections if section.box.parent() == panel.parent]
    return [found for box in boxes for found in controls(box)]


@MODULES
def test_a_panel_has_tooltips_an_icon_one_default_button_and_folded_settings(host, module):
    import slicer

    panel = host.open(module)
    found = panel_controls(panel)
    assert len(found) > 10
    assert [getattr(each, "text", each.className()) for each, explained in found if not explained] == []
    assert sum(each.default for each, _explained in found if each.className() == "QPushButton") == 1
    assert all(each.box.collapsed for each in panel.sections if each.box.text in ("Advanced", "Settings"))
    assert not slicer.util.getModule(module).icon.isNull()
    assert panel.parent.minimumSizeHint.width() < 500


def test_only_fixed_text_is_marked_for_translation():
    sources = [path for folder in MODULE_FOLDERS for path in folder.rglob("*.py") if "bsgi" not in path.parts]
    calls = [(path, node) for path in sources for node in ast.walk(ast.parse(path.read_bytes()))]
    marked = [
        (path, node) for path, node in calls if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_"
    ]
    assert len(marked) > 100
    assert [f"{path.name}:{node.lineno}" for path, node in marked if not isinstance(node.args[0], ast.Constant)] == []


@pytest.mark.parametrize(
    ("module", "unfolded", "expected"),
    [
        ("BSGIDetect", "", "Load folder…"),
        ("BSGIDetect", "mri", "Find phases"),
        ("BSGISegment", "", "Load a study…"),
        ("BSGISegment", "cohort", "Analyse cohort"),
        ("BSGIReceptor", "", "Simulated cohort"),
        ("BSGIUltrasound", "", "Open…"),
    ],
)
def test_the_default_button_of_an_empty_scene_can_be_pressed_and_follows_what_is_unfolded(
    host, module, unfolded, expected
):
    panel = host.open(module)
    panel.cohort.cases.begin(Path())
    section = getattr(panel, unfolded or "settings")
    was_folded, section.box.collapsed = section.box.collapsed, False
    panel.parameters.set("Modality", section.modality or "gamma")
    host.app.processEvents()
    [button] = [each for each, _tip in panel_controls(panel) if each.className() == "QPushButton" and each.default]
    section.box.collapsed = was_folded
    assert (button.text, button.enabled) == (expected, True)
