"""A run decodes each view once, and checking it again decodes nothing and writes no table."""

import pickle
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import bsgi
from bsgi.analysis.demo import write_demo_study
from bsgi.analysis.spool import Spool
from bsgi.core.files import plain
from bsgi.core.flags import Flag
from bsgi.reading import dicom, find_inputs
from bsgi.reading.entry import Header
from builders.cohort_studies import rows_of


@pytest.fixture
def files(tmp_path):
    return write_demo_study(tmp_path / "in")


@pytest.fixture
def opened(monkeypatch):
    names, read = [], dicom.read_partial
    monkeypatch.setattr(dicom, "read_partial", lambda file, *a, **k: names.append(file.name) or read(file, *a, **k))
    return names


def test_a_view_is_opened_for_its_header_and_its_pixels_and_not_by_the_next_run(files, opened, tmp_path):
    first = bsgi.analyze(files[0], tmp_path / "out")
    assert len(opened) == 2
    table, updates = (tmp_path / "out" / "views.csv").stat(), []
    assert bsgi.analyze(files[0], tmp_path / "out", progress=updates.append) == first
    assert (len(opened), (tmp_path / "out" / "views.csv").stat().st_ino) == (2, table.st_ino)
    assert [row["source"] for update in updates for row in update.detail.get("finished", ())] == [str(files[0])]


def test_a_header_that_was_corrected_is_read_again(files, tmp_path):
    bsgi.analyze(files, tmp_path / "out", steps="segment")
    changed = pydicom.dcmread(files[0])
    changed.PatientID = "corrected"
    changed.save_as(files[0])
    bsgi.analyze(files, tmp_path / "out", steps="segment")
    patients = {row["source"]: row["patient"] for row in rows_of(tmp_path / "out" / "views.csv")}
    assert patients[str(files[0])] == changed.PatientID != patients[str(files[1])]


@pytest.mark.parametrize("name", ["lesions.csv", "report.html", "studies/index.json"])
def test_what_a_finished_run_has_lost_is_written_again(files, tmp_path, name):
    bsgi.analyze(files, tmp_path / "out", steps="segment")
    before = (tmp_path / "out" / name).read_bytes()
    (tmp_path / "out" / name).unlink()
    bsgi.analyze(files, tmp_path / "out", steps="segment")
    assert (tmp_path / "out" / name).read_bytes() == before


def test_a_header_comes_back_from_json_whole(files):
    header = replace(find_inputs(files)[0].header, flags=(Flag("side_in_doubt", "left or right"),))
    back = Header.from_record(plain(header.to_record()))
    assert (back, back.flags[0].code) == (header, "side_in_doubt")


def test_a_full_spool_or_a_workers_keeps_nothing(files):
    entries, spool = [replace(entry, checksum=entry.source) for entry in find_inputs(files[:2])], Spool(most_bytes=1)
    workers = pickle.loads(pickle.dumps(spool))
    for entry in entries:
        for each in (spool, workers):
            each.keep(entry, entry.read())
    np.testing.assert_array_equal(spool.filled(entries[0]).held.time_frames, entries[0].read().time_frames)
    assert (spool.filled(entries[1]).held, workers.filled(entries[0]).held) == (None, None)
    spool.close()


def test_the_same_bytes_in_another_character_set_are_another_name(files):
    names = []
    for charset, name in (("ISO_IR 100", "Äß"), ("ISO_IR 144", "Фп")):  # both are C4 DF
        file = pydicom.dcmread(files[0])
        file.SpecificCharacterSet, file.PatientID = charset, name
        file.save_as(files[1])
        names.append(bsgi.read_view(files[1]).patient)
    assert names == ["Äß", "Фп"]
