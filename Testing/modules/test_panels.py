"""The controls that all panels share."""

from importlib.metadata import version
from pathlib import Path
from subprocess import CalledProcessError
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from bsgi.errors import InputError
from bsgi.models import ModelCard, save_model


@pytest.fixture
def form(host):
    """A section with one control of each kind, in a panel of its own."""
    import qt

    from bsgi_slicer.panels import widgets
    from bsgi_slicer.panels.models import ModelChooser
    from bsgi_slicer.panels.panel import Logic, Panel
    from bsgi_slicer.panels.section import Section

    class TrialLogic(Logic):
        pass

    class TrialWidget(Panel):
        logic_class = TrialLogic

        def build(self):
            self.form = form = Section(self, "Trial")
            form.volume = form.add("Volume:", widgets.node_selector("vtkMRMLVolumeNode"), "tip", "Volume")
            form.method = form.add("Method:", widgets.choice({"a": "First", "b": "Second"}), "tip", "Method")
            form.bins = form.add("Bins:", widgets.number(64, 2, 256), "tip", "Bins")
            form.fill = form.add("Fill:", widgets.number(0.7, 0, 2, 0.1), "tip", "Fill")
            form.opacity = form.add("Opacity:", widgets.slider(0.5, 0, 1, 0.05), "tip", "Opacity")
            form.flip = form.add("", qt.QCheckBox("Flip"), "tip", "Flip")
            form.folder = form.advanced().add("Folder:", widgets.folder_picker(), "tip", "Folder")
            form.table = form.add("Table:", widgets.file_picker(["Tables (*.csv)"]), "tip", "Table")
            form.chooser = ModelChooser(form, ["mri"])
            form.go = form.button("Go", "tip", lambda: form.action())
            form.add_buttons(form.go)

    panel = TrialWidget()
    yield panel.form
    panel.cleanup()


def values(form):
    volume = form.volume.currentNode()
    controls = form.method.currentData, form.bins.value, form.fill.value, form.opacity.value, form.flip.checked
    return volume and volume.GetName(), *controls, form.folder.currentPath


def test_settings_are_saved_with_the_scene_and_reset_by_closing_it(form, tmp_path):
    import slicer

    defaults, path = values(form), 'C:\\Données 乳腺\\a&b;c:d|"e" <f> %3B'
    form.volume.setCurrentNode(slicer.util.addVolumeFromArray(np.ones((1, 4, 5), np.uint8), None, "Picked"))
    form.method.currentIndex, form.bins.value, form.fill.value, form.opacity.value = 1, 32, 1.5, 0.25
    form.flip.checked, form.folder.currentPath = True, path
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert values(form) == defaults
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    assert values(form) == ("Picked", "b", 32, 1.5, 0.25, True, path)


def test_a_script_that_sets_a_parameter_moves_the_control(form):
    form.parameters.set("Bins", 8)
    assert form.bins.value == 8


@pytest.mark.parametrize("typed", ["", "/data/CASES.CSV", '"/data/copied from Explorer.csv"'])
def test_a_path_that_is_cleared_or_fits_no_filter_is_not_replaced_by_the_one_before(form, typed):
    form.table.currentPath = "/data/cases.csv"
    form.table.currentPath = typed
    form.panel.refresh()
    assert form.table.currentPath == form.parameters.get("Table") == typed


def test_clearing_the_jobs_python_goes_back_to_slicers_own(form, monkeypatch):
    from bsgi_slicer.jobs.python import VARIABLE, other_python

    monkeypatch.delenv(VARIABLE, raising=False)
    for typed in ("/opt/python", ""):
        form.panel.settings.python.currentPath = typed
        assert other_python() == typed


def test_settings_from_a_later_version_are_refused(form):
    form.parameters.node.SetParameter("Later", '{"format": 2, "value": 1}')
    with pytest.raises(InputError, match="later BSGI"):
        form.parameters.get("Later")


@pytest.mark.parametrize(("typed", "message"), [("", "Choose a folder."), ("results", "not a full path")])
def test_a_mistake_is_shown_under_the_button(form, typed, message):
    from bsgi_slicer.panels.section import chosen_path

    form.folder.currentPath = typed
    form.action = lambda: chosen_path(form.folder, "a folder")
    form.go.click()
    assert form.status.failed
    assert message in form.status.text


def test_the_status_line_follows_a_job_to_its_end(form):
    from bsgi_slicer.jobs.runner import start_job

    form.status.run(lambda: start_job("operator:neg", 1))
    assert form.status.busy
    form.status.job.wait()
    assert (form.status.busy, form.status.text) == (False, "")
    form.status.run(lambda: start_job("operator:neg", 1).on_done(lambda value: form.status.say(f"Got {value}")))
    form.status.job.wait()
    assert form.status.text == "Got -1"
    form.status.run(lambda: start_job("operator:neg", 1))
    form.status.cancel_button.click()
    assert (form.status.busy, form.status.failed, form.status.text) == (False, False, "Cancelled.")


def test_a_model_is_chosen_by_its_folder_and_its_card_is_shown(form, tmp_path):
    import qt

    for task in ("mri", "classifier"):
        card = ModelCard("site", task, "plain", "Higher is worse.", {}, {}, {}, True, {"auroc_ci95": [0.71234, 0.9]})
        save_model(tmp_path / task, card, {"weight": np.zeros(1)})
    with mock.patch.object(qt.QFileDialog, "getExistingDirectory", side_effect=[str(tmp_path / "classifier")]):
        form.chooser.browse_button.click()
    assert "is a classifier model" in form.status.text
    form.chooser.choose(tmp_path / "mri")
    assert form.chooser.list.currentData == form.chooser.model == str(tmp_path / "mri")
    assert "Higher is worse. Trained on simulated images" in form.chooser.summary.text
    assert ["performance: auroc ci95", "0.712, 0.9"] in form.chooser.details.rows


def test_a_table_keeps_text_as_text_and_reports_its_clicked_row(form):
    from bsgi_slicer.panels.table import ResultTable

    clicked = []
    table = ResultTable(clicked.append)
    table.widget.setParent(form.box)
    table.show(["Patient", "Score"], [["<img src=x>", 0.123456], ["007", float("nan")]], ["Who", "How much"])
    table.select(1)
    assert (table.rows, clicked) == ([["<img src=x>", "0.1235"], ["007", ""]], [1])
    assert "<img" not in table.widget.item(0, 0).toolTip()


@pytest.fixture
def bare_slicer(host, monkeypatch):
    """Slicer without torch and matplotlib, whose user is there to answer."""
    import slicer

    from bsgi_slicer.jobs import packages

    state = SimpleNamespace(absent={"torch>=2.4", "matplotlib>=3.9"}, questions=[], answer=True, pins=None)

    def pip_install(requirements, constraints, requester):
        state.absent -= set(requirements)
        state.pins = constraints.read_text().split()

    monkeypatch.setattr(packages, "_present", set())
    monkeypatch.setattr(packages, "_offered", set())
    monkeypatch.setattr(packages, "installed", [])
    monkeypatch.setattr(host.app, "_testing", False)
    monkeypatch.setattr(slicer.packaging, "pip_check", lambda requirement: requirement not in state.absent)
    monkeypatch.setattr(slicer.packaging, "pip_install", pip_install)
    monkeypatch.setattr(
        slicer.util, "confirmOkCancelDisplay", lambda text, _: state.questions.append(text) or state.answer
    )
    return state


def press_go(form, needs_torch):
    from bsgi_slicer.jobs.runner import start_job

    form.action = lambda: form.status.run(lambda: start_job("operator:neg", 1, needs_torch=needs_torch))
    form.go.click()
    return form.status.job and form.status.job.wait()


def test_each_missing_package_is_offered_once_with_its_size(form, bare_slicer):
    assert [press_go(form, needs_torch) for needs_torch in (False, False, True, True)] == [-1] * 4
    without_torch, with_torch = bare_slicer.questions
    assert "matplotlib: 60 MB" in without_torch and "torch" not in without_torch
    assert "torch: " in with_torch and "matplotlib" not in with_torch


def test_installing_holds_every_other_package_at_its_version(form, bare_slicer):
    press_go(form, True)
    assert f"numpy=={np.__version__}" in bare_slicer.pins
    assert not [pin for pin in bare_slicer.pins if pin.startswith(("torch==", "matplotlib=="))]


def test_gdcm_is_installed_where_jobs_find_it_and_slicer_does_not(bare_slicer, monkeypatch, tmp_path):
    from bsgi_slicer.jobs import packages
    from bsgi_slicer.jobs.runner import start_job

    def pip_install(arguments, **_options):
        record = Path(arguments[arguments.index("--target") + 1]) / "python_gdcm-3.0.99.dist-info" / "METADATA"
        record.parent.mkdir(parents=True)
        record.write_text("Name: python-gdcm\nVersion: 3.0.99\n")

    monkeypatch.setattr("sys.prefix", str(tmp_path))
    monkeypatch.setattr("slicer.packaging.pip_install", pip_install)
    bare_slicer.absent = {"python-gdcm>=3.0"}
    packages.install(packages.missing())
    assert packages.missing() == []
    assert start_job("importlib.metadata:version", "python-gdcm").wait() == "3.0.99"
    assert version("python-gdcm") != "3.0.99"


@pytest.mark.parametrize("testing", [False, True])
def test_nothing_is_installed_without_consent(host, form, bare_slicer, testing):
    host.app._testing, bare_slicer.answer = testing, testing
    assert press_go(form, True) is None
    assert bare_slicer.pins is None
    assert "needed: matplotlib, torch" in form.status.text


@pytest.mark.parametrize("error", [CalledProcessError(1, "pip"), RuntimeError("pip is busy"), PermissionError()])
def test_a_failed_installation_is_explained(form, bare_slicer, error):
    with mock.patch("slicer.packaging.pip_install", side_effect=error):
        press_go(form, True)
    assert "were not installed" in form.status.text


def test_a_mac_gets_all_but_torch_and_is_told_to_choose_another_python_for_that(form, bare_slicer):
    import slicer

    from bsgi_slicer.jobs import packages
    from bsgi_slicer.panels.settings import SettingsSection

    settings = next(
        each for each in slicer.util.getModuleWidget("BSGIDetect").sections if type(each) is SettingsSection
    )
    with (
        mock.patch.object(packages, "sys", SimpleNamespace(platform="darwin")),
        mock.patch("platform.machine", return_value="x86_64"),
    ):
        settings.install_button.click()
        packages.offer_for_speed("faster")
        press_go(form, True)
    assert (bare_slicer.absent, len(bare_slicer.questions)) == ({"torch>=2.4"}, 1)
    assert "are installed" in settings.status.text
    assert "another Python" in form.status.text


def test_torch_is_offered_once_for_faster_heatmaps_and_a_score_does_not_need_it(host, bare_slicer, tmp_path):
    import slicer

    from bsgi.analysis import Settings
    from bsgi.analysis.demo import write_demo_study
    from bsgi.models.detection import Occlusion

    bare_slicer.absent, bare_slicer.answer = {"torch>=2.4"}, False
    panel = slicer.util.getModuleWidget("BSGIDetect")
    panel.logic.load(write_demo_study(tmp_path)[0])
    for model, questions in (("default", 0), ("thesis", 1), ("thesis", 1)):
        with mock.patch.object(panel.logic, "settings", return_value=Settings(model, occlusion=Occlusion(20, 20))):
            host.app.processEvents()
            panel.run.run_button.click()
            assert panel.run.status.job.wait().views[0].score is not None
        assert len(bare_slicer.questions) == questions
    assert "made without it" in bare_slicer.questions[0]


def test_deleting_the_chosen_node_chooses_none_and_not_its_neighbour(form):
    import slicer

    first, second = (slicer.util.addVolumeFromArray(np.ones((1, 4, 5), np.uint8)) for _ in range(2))
    form.volume.setCurrentNode(second)
    slicer.mrmlScene.RemoveNode(second)
    assert (form.volume.currentNode(), form.parameters.reference("Volume")) == (None, None)
    form.volume.setCurrentNode(first)
    slicer.mrmlScene.RemoveNode(slicer.util.addVolumeFromArray(np.ones((1, 4, 5), np.uint8)))
    assert form.parameters.reference("Volume") is first


def test_an_error_among_the_advanced_settings_shows_in_the_sections_own_line(form):
    more = form.advanced()
    more.button("Fail", "tip", mock.Mock(side_effect=InputError("no such model"))).click()
    assert "no such model" in form.status.text


def test_a_selector_starts_at_none_in_a_scene_that_already_has_volumes(host):
    import slicer

    from bsgi_slicer.panels.widgets import node_selector

    slicer.util.addVolumeFromArray(np.ones((1, 4, 5), np.uint8))
    assert node_selector("vtkMRMLVolumeNode").currentNode() is None


@pytest.mark.parametrize("replaces", [False, True])
def test_a_file_that_exists_under_the_added_ending_is_replaced_only_after_asking(host, tmp_path, replaces):
    from bsgi_slicer.panels.widgets import ask_for_new_file
    from bsgi_slicer.self_test import SelfTest

    (tmp_path / "mine.csv").touch()
    with SelfTest().answering(tmp_path / "mine"), mock.patch("slicer.util.confirmYesNoDisplay", return_value=replaces):
        assert ask_for_new_file("Export", "features.csv") == (tmp_path / "mine.csv" if replaces else None)


def test_a_table_that_is_too_wide_keeps_its_last_row_in_sight(host):
    from bsgi_slicer.self_test import SelfTest

    panel = host.open("BSGIReceptor")
    panel.lesions.box.collapsed = True
    table = panel.prediction.table
    table.show(["A heading of some length"] * 4, [["a"] * 4] * 3)
    SelfTest().assert_laid_out(panel)
    assert table.widget.horizontalScrollBar().maximum > 0
    table.show([], [])
    panel.lesions.box.collapsed = False


@pytest.mark.parametrize("is_better", [True, False])
def test_a_new_model_that_is_no_better_than_chance_says_so(host, is_better):
    from bsgi_slicer.panels.models import training_summary

    figures = {"auroc": 0.64, "auroc_ci95": [0.41, 0.82], "better_than_chance": is_better}
    trained = mock.Mock(card=mock.Mock(performance=figures), left_out=[])
    assert ("no better than chance" in training_summary(trained)) is not is_better
