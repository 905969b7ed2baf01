"""A header gives the same values however it is laid out, and a malformed value counts as missing."""

import numpy as np
import pydicom
import pytest
from pydicom import uid

from bsgi.reading import Geometry, dicom, read_view
from bsgi.reading.dce import dicom_slices
from bsgi.reading.dicom import numbers, opened_dicom, text, values
from builders.mr_dicom import write_series
from builders.nm_dicom import code, item, write_nm

PIXELS = np.random.default_rng(0).integers(0, 2**16, (6, 5), dtype=np.uint16)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.parametrize("undefined", ["nothing", "sequences", "items", "inner sequence"])
@pytest.mark.parametrize("private_bytes", [2, 2**18])
def test_nested_text_is_the_same_however_it_is_laid_out(tmp_path, syntax, undefined, private_bytes):
    detector = item(ViewCodeSequence=[code("1", "Данные")], ImageOrientationPatient=[1, 0, 0, 0, -1, 0])
    elements = {
        "SpecificCharacterSet": "ISO_IR 144",
        "DetectorInformationSequence": [item(), detector],
        "NumberOfDetectors": 1,
    }
    dataset = pydicom.dcmread(write_nm(tmp_path / "a", PIXELS, syntax, **elements))
    dataset.private_block(0x29, "Vendor", create=True).add_new(1, "OB", bytes(private_bytes))
    detector = dataset.DetectorInformationSequence[1]
    dataset["DetectorInformationSequence"].is_undefined_length = undefined == "sequences"
    detector["ViewCodeSequence"].is_undefined_length = undefined in ("sequences", "inner sequence")
    detector.is_undefined_length_sequence_item = undefined == "items"
    dataset.save_as(tmp_path / "a")
    for pixels in (False, True):
        with opened_dicom(tmp_path / "a", pixels=pixels) as file:
            empty, found = values(file, "DetectorInformationSequence")
            assert not empty and numbers(found, "ImageOrientationPatient") == [1, 0, 0, 0, -1, 0]
            assert [text(each, "CodeMeaning") for each in values(found, "ViewCodeSequence")] == ["Данные"]
    assert np.array_equal(read_view(tmp_path / "a").heads[0], PIXELS)


@pytest.mark.parametrize(("signed", "expected"), [(0, 4095), (1, -1)])
def test_bits_beyond_those_stored_are_ignored(tmp_path, signed, expected):
    path = write_nm(tmp_path / "a", np.full((4, 4), 0x7FFF), PixelRepresentation=signed, BitsStored=12, HighBit=11)
    assert read_view(path).heads[0][0, 0] == expected


def test_a_malformed_number_is_missing_and_padding_after_the_pixels_is_ignored(tmp_path):
    path = write_nm(tmp_path / "a", PIXELS, BodyPartThickness="55.5")
    path.write_bytes(path.read_bytes().replace(b"55.5", b"5 cm") + bytes(2**18))
    view = read_view(path)
    assert view.thickness_mm is None and np.array_equal(view.heads[0], PIXELS)


def test_a_series_header_is_parsed_again_when_any_value_in_it_changes(tmp_path, monkeypatch):
    (path,) = write_series(tmp_path, [PIXELS[None]], Geometry((1, 1, 1)), 1, "")
    asked = set()
    monkeypatch.setattr(dicom, "tag_of", lambda keyword: asked.add(keyword) or pydicom.tag.Tag(keyword))
    dicom_slices._series_header(pydicom.dcmread(path))
    assert len(asked) > 20 and asked <= set(dicom_slices._SERIES_KEYWORDS.split())
