import json
import os

import numpy as np
import PIL.Image
import pytest

from bsgi.errors import InputError
from bsgi.reading import entries_of_rows, find_duplicates, find_inputs, group_studies, read_view
from bsgi.tables.cases import read_cases
from builders.nm_dicom import breast, item, write_nm


def head(path, seed, text, **elements):
    return write_nm(path, breast(seed, skew=0.2), SeriesDescription=text, **elements)


def names(entries):
    return [[path.name for path in entry.paths] for entry in entries]


@pytest.mark.parametrize(
    ("first", "second", "elements"),
    [
        ("LCC_H1", "LCC_H2", {}),
        ("Detector 1", "Detector 2", {}),
        ("L CC top", "L CC bottom", {}),
        ("L CC", "L CC", {"DetectorVector": [2]}),
        ("L CC", "L CC", {"DetectorVector": [2], "AcquisitionTime": None}),
        ("L CC D1", "L CC D2", {"AcquisitionTime": None}),
    ],
)
def test_heads_in_two_files_are_one_view(tmp_path, first, second, elements):
    head(tmp_path / "b", 0, first)
    write_nm(tmp_path / "a", breast(1, skew=0.2)[:, ::-1], SeriesDescription=second, **elements)
    (entry,) = find_inputs([tmp_path])
    assert names([entry]) == [["b", "a"]]
    for view in (entry.read(), read_view(tmp_path / "a", tmp_path / "b")):
        assert np.array_equal(view.heads, [breast(0, skew=0.2), breast(1, skew=0.2)])


@pytest.mark.parametrize(
    ("text", "elements"),
    [
        ("RCC H2", {}),
        ("LCC H1", {}),
        ("LCC H2", {"AcquisitionTime": "103000"}),
        ("LCC H2", {"PatientID": "P2"}),
        ("LCC H2", {"PixelSpacing": [3, 3]}),
    ],
)
def test_heads_of_different_acquisitions_stay_apart(tmp_path, text, elements):
    head(tmp_path / "a", 0, "LCC H1")
    head(tmp_path / "b", 1, text, **elements)
    entries = find_inputs([tmp_path])
    assert names(entries) == [["a"], ["b"]]
    assert entries[0].read().flags == ("only head 1 of this view was found",)


def test_a_repeated_view_pairs_by_time_and_an_ambiguous_one_not_at_all(tmp_path):
    for seed, (name, time) in enumerate([("H1", "1000"), ("H1", "1020"), ("H2", "1020"), ("H2", "1000")]):
        head(tmp_path / "timed" / str(seed), seed, f"LCC {name}", AcquisitionTime=time)
        head(tmp_path / "untimed" / str(seed), seed, f"LCC {name}", AcquisitionTime=None)
    assert names(find_inputs([tmp_path / "timed"])) == [["0", "3"], ["1", "2"]]
    assert len(find_inputs([tmp_path / "untimed"])) == 4


def test_a_box_on_head_2_alone_is_refused_and_not_dropped(tmp_path):
    head(tmp_path / "a", 0, "LCC H1"), head(tmp_path / "b", 1, "LCC H2")
    (tmp_path / "boxes.csv").write_text("image,box\na,\nb,1 2 3 4\n")
    (entry,) = find_inputs([tmp_path / "boxes.csv"])
    assert "Give the mask or box on head 1" in entry.problem


def test_two_files_of_different_sizes_are_not_a_view(tmp_path):
    with pytest.raises(InputError, match="not two heads of one view"):
        read_view(head(tmp_path / "a", 0, "H1"), write_nm(tmp_path / "b", breast(size=32)))


def test_studies_and_breasts_and_blank_ids(tmp_path):
    for seed, text in enumerate(["RCC", "RMLO", "LCC", "CC"]):
        head(tmp_path / f"a{seed}", seed, text)
    head(tmp_path / "b", 4, "RCC", StudyInstanceUID="1.2.4")
    for seed, study in enumerate(["1.5", "1.6", None, None], start=5):
        head(tmp_path / f"c{seed}", seed, "RCC", PatientID="", StudyInstanceUID=study)
    studies = group_studies(find_inputs([tmp_path]))
    assert [len(study.items) for study in studies] == [4, 1, 1, 1, 1, 1]
    assert {side: names(views) for side, views in studies[0].breasts.items()} == {"R": [["a0"], ["a1"]], "L": [["a2"]]}


def test_a_cases_table_corrects_the_header_and_keeps_every_row(tmp_path):
    head(tmp_path / "a.dcm", 0, "RCC")
    PIL.Image.fromarray(breast()).save(tmp_path / "left_mlo.png")
    rows = [
        "Image;Patient;Side;View;Pixel_mm;frame",
        "a.dcm;007;left;mlo;3,2;",
        "left_mlo.png;;;;;",
        "gone.dcm;8;;;;",
        ";9;;;;",
        "a.dcm;10;;;;x",
    ]
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    corrected, picture, *refused = find_inputs([tmp_path / "cases.csv", tmp_path])
    view = corrected.read()
    assert (view.patient, view.side, view.view, view.geometry.spacing_mm) == ("007", "L", "MLO", (3.2, 3.2))
    assert (picture.read().side, picture.read().view) == ("", "")
    for entry, cause in zip(
        refused, ["gone.dcm does not exist", "row 5 names no image", "not a whole number"], strict=True
    ):
        with pytest.raises(InputError, match=cause):
            entry.read()


def test_documents_masks_and_earlier_results_in_a_folder_are_not_inputs(tmp_path):
    for name in ("view.dcm", "mask.png", ".hidden", "DICOMDIR", "notes.txt", "out/heatmap.nrrd", "skip/view.dcm"):
        head(tmp_path / name, 0, "RCC")
    (tmp_path / "cases.csv").write_text("image,mask\nview.dcm,mask.png\n")
    (tmp_path / "out" / "run.json").write_text('{"command": "analyze", "notice": ""}')
    assert names(find_inputs([tmp_path, tmp_path / "view.dcm"], exclude=[tmp_path / "skip"])) == [["view.dcm"]]


def test_a_results_folder_gives_its_images_and_not_its_heatmaps(tmp_path):
    head(tmp_path / "images" / "a", 0, "LCC")
    head(tmp_path / "studies" / "heatmap", 1, "LCC")
    assert len(find_inputs([tmp_path])) == 2
    (tmp_path / "run.json").write_text(json.dumps({"command": "demo", "notice": ""}))
    assert names(find_inputs([tmp_path])) == [["a"]]


@pytest.mark.parametrize(
    ("patient", "studies"), [("Anonymous", 2), ("ANON", 2), ("(removed)", 2), ("ANON7", 1), ("NA", 2)]
)
def test_an_anonymisers_placeholder_does_not_merge_patients(tmp_path, patient, studies):
    for seed in range(2):
        head(tmp_path / str(seed), seed, "LCC", PatientID=patient, StudyInstanceUID=None)
    entries = find_inputs([tmp_path])
    assert len(group_studies(entries)) == len(group_studies(entry.read() for entry in entries)) == studies


def test_a_sparse_header_still_gives_heads_side_and_view(tmp_path):
    sparse = {"DetectorVector": None, "NumberOfDetectors": None, "DetectorInformationSequence": [item(), item()]}
    view = read_view(write_nm(tmp_path / "a", [breast(0), breast(1)], ViewPosition="LMLO", **sparse))
    assert (len(view.heads), view.side, view.view) == (2, "L", "MLO")


def test_a_table_may_word_side_and_view_as_an_operator_would(tmp_path):
    head(tmp_path / "a", 0, "")
    (tmp_path / "t.csv").write_text("image,side,view\na,Lt,cranio-caudal\na,,RMLO\na,right breast,axilla\n")
    views = [entry.read() for entry in find_inputs([tmp_path / "t.csv"])]
    assert [(view.side, view.view) for view in views] == [("L", "CC"), ("R", "MLO"), ("R", "AXILLA")]


def test_nothing_to_read_is_an_error(tmp_path, bsgi_command):
    (tmp_path / "scores.csv").write_text("patient,score\n1,0.5\n")
    for path, cause in ((tmp_path, "holds no image files"), (tmp_path / "scores.csv", "needs an `image` column")):
        result = bsgi_command("inspect", path)
        assert result.exit_code == 2 and cause in result.stderr


def test_duplicates_point_at_the_first_copy():
    assert find_duplicates(["a", "b", "", "a", None, "", "a"]) == {3: 0, 6: 0}


def test_inspect_goes_on_past_bad_files_and_shows_no_name(tmp_path, bsgi_command):
    good = head(tmp_path / "good.dcm", 0, "RCC", PatientName="Doe^Jane")
    head(tmp_path / "same.dcm", 0, "RCC")
    (tmp_path / "cut.dcm").write_bytes(good.read_bytes()[:-100])
    (tmp_path / "empty.dcm").touch()
    (tmp_path / "other.bin").write_bytes(b"hello")
    result = bsgi_command("inspect", tmp_path, "--json")
    entries = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [entry["status"] for entry in entries] == ["refused", "refused", "ok", "refused", "ok"]
    assert all(
        {"source", "reason", "side", "view", "pixel_spacing_mm", "counts_per_detector"} < set(e) for e in entries
    )
    assert entries[2]["counts_per_detector"] == [breast(0, skew=0.2).sum()]
    assert entries[4]["duplicate_of"] == str(good)
    text = bsgi_command("inspect", tmp_path).stdout
    assert "side R, view CC" in text and "empty.dcm is empty" in text and "2 read, 3 refused" in text
    assert "Jane" not in text + result.stdout
    assert json.loads(bsgi_command("inspect", tmp_path, "--json", "--jobs", 2).stdout) == entries
    assert bsgi_command("inspect", good).exit_code == 0


def test_a_table_gives_thickness_and_dose(tmp_path):
    head(tmp_path / "a.dcm", 0, "RCC", BodyPartThickness=40)
    (tmp_path / "cases.csv").write_text("image;thickness_mm;dose_mbq\na.dcm;52,5;300\na.dcm;;\na.dcm;-1;\n")
    given, plain, wrong = find_inputs([tmp_path / "cases.csv"])
    assert [(entry.read().thickness_mm, entry.read().dose_mbq) for entry in (given, plain)] == [(52.5, 300), (40, None)]
    assert "row 4: thickness_mm is '-1'" in wrong.problem


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    head(tmp_path / "locked" / "a.dcm", 0, "RCC")
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    (entry,) = find_inputs([tmp_path])
    assert "locked is a folder that cannot be listed" in entry.problem


def test_each_row_has_an_entry_and_two_heads_share_theirs(tmp_path):
    for seed, (name, text) in enumerate({"a": "LCC H2", "b": "RCC", "c": "LCC H1"}.items()):
        head(tmp_path / name, seed, text)
    (tmp_path / "t.csv").write_text("image,note\na,1\ngone,2\nb,3\n,4\nc,5\n")
    entries = entries_of_rows(read_cases(tmp_path / "t.csv"))
    assert names(entries) == [["c", "a"], ["gone"], ["b"], [], ["c", "a"]]
    assert [entry.case.row for entry in entries] == [6, 3, 4, 5, 6]
    assert names(find_inputs([tmp_path / "t.csv"])) == names(entries[1:])


def test_a_date_keeps_visits_apart_where_nothing_else_names_the_study(tmp_path):
    head(tmp_path / "uid", 0, "LCC", StudyInstanceUID="1.7")
    head(tmp_path / "bare", 1, "LCC", StudyInstanceUID=None, PatientID="")
    (tmp_path / "t.csv").write_text("image,patient,Exam date\nuid,1,2020\nbare,1,2020\nbare,1,2021\nbare,,2021\n")
    assert [entry.study for entry in find_inputs([tmp_path / "t.csv"])] == ["1.7", "2020", "2021", ""]


def test_times_of_day_and_blank_dates_do_not_split_one_visit(tmp_path):
    head(tmp_path / "bare", 1, "LCC", StudyInstanceUID=None)
    (tmp_path / "t.csv").write_text("image,date\nbare,2024-03-01 10:10\nbare,2024-03-01T10:20\nbare,\n")
    assert len(group_studies(find_inputs([tmp_path / "t.csv"]))) == 1


@pytest.mark.parametrize(
    ("name", "record", "is_input"),
    [
        ("run.json", {"command": "evaluate", "notice": ""}, False),
        ("run.json", {"command": "train detector", "notice": ""}, False),
        ("study.json", {"format_version": 1}, False),
        ("export.json", {"first_outlined_with": []}, False),
        ("run.json", {"command": "simulate", "notice": ""}, True),
        ("run.json", {"command": "python convert.py"}, True),
        ("study.json", ["another program's"], True),
    ],
)
def test_no_folder_that_bsgi_wrote_is_an_input_but_a_simulated_one(tmp_path, name, record, is_input):
    write_nm(tmp_path / "a.dcm", breast())
    write_nm(tmp_path / "out" / "figures" / "b.dcm", breast(1))
    (tmp_path / "out" / name).write_text(json.dumps(record))
    assert len(find_inputs([tmp_path])) == 1 + is_input
    if name == "run.json" and not is_input:
        with pytest.raises(InputError, match=f"results of `bsgi {record['command']}`"):
            find_inputs([tmp_path / "out"])


def test_a_folders_table_may_name_a_file_twice_but_not_for_two_patients(tmp_path):
    head(tmp_path / "a.dcm", 0, "LCC")
    (tmp_path / "cases.csv").write_text("image,patient\na.dcm,A\na.dcm,A\n")
    assert [entry.patient for entry in find_inputs([tmp_path])] == ["A"]
    (tmp_path / "cases.csv").write_text("image,patient\na.dcm,A\na.dcm,B\n")
    with pytest.raises(InputError, match=r"row 3 files a.dcm under 'B', and .* row 2 under 'A'"):
        find_inputs([tmp_path])


def test_each_frame_that_a_folders_table_names_is_an_input(tmp_path):
    first, second = (PIL.Image.fromarray(np.full((40, 40), value, np.uint8)) for value in (1, 2))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    (tmp_path / "cases.csv").write_text("image,frame,view\na.tif,1,LCC\na.tif,2,RCC\n")
    assert [(entry.side, entry.read().heads[0].max()) for entry in find_inputs([tmp_path])] == [("L", 1), ("R", 2)]
