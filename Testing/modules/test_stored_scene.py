"""A scene that BSGI 0.2.0 saved in desktop Slicer, from the simulated demo study, opens with the same numbers."""

import json
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "foundation" / "stored" / "0.2.0" / "scene"
NUMBERS = json.loads((STORED / "numbers.json").read_text())


@pytest.fixture
def scene(host):
    import slicer

    slicer.util.loadScene(str(STORED / "study.mrb"))
    return host


def test_scores_heatmaps_labels_and_settings_are_there_and_a_new_run_agrees(scene):
    from bsgi_slicer.scene.records import read_record
    from bsgi_slicer.scene.views import heatmaps_of
    from BSGIDetectLib.results import result_of

    panel = scene.open("BSGIDetect")
    views = {node.GetName(): node for node in panel.logic.views()}
    assert (panel.modality, panel.results.opacity.value) == ("gamma", NUMBERS["opacity"])
    assert read_record(views[NUMBERS["outlined"]], "Label") == 1
    for within in (1e-5, 0.15):  # as stored, then by today's detector
        assert {row.name: row.score for row in panel.results.rows} == pytest.approx(NUMBERS["breasts"], abs=within)
        for name, stored in NUMBERS["views"].items():
            result = result_of(views[name])
            assert (result["score"], result["band"]) == (pytest.approx(stored["score"], abs=within), stored["band"])
            assert len(heatmaps_of(views[name])) == 4
        panel.logic.run()


def test_outlines_measure_the_same_with_the_readers_entries(scene):
    import slicer

    logic = scene.open("BSGISegment").logic
    assert logic.volume.GetName() == NUMBERS["outlined"]
    for name, stored in NUMBERS["views"].items():
        lesions = logic.results(slicer.util.getNode(name)).lesions.values()
        for lesion, expected in zip(lesions, stored["lesions"], strict=True):
            assert {column: lesion[column] for column in expected} == pytest.approx(expected)


def test_features_are_the_same(scene):
    [row] = scene.open("BSGIReceptor").logic.measure().wait().rows
    assert {name: row.features[name] for name in NUMBERS["features"]} == pytest.approx(NUMBERS["features"])
