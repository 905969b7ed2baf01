"""The quick way of reading a header gives what pydicom's datasets give."""

import numpy as np
import pydicom
import pytest
from pydicom import uid

from bsgi.reading import Geometry, dicom_values
from bsgi.reading.dce.dicom_slices import SLICE_TAGS, slices_of
from bsgi.reading.dicom_file import opened_dicom
from bsgi.reading.dicom_pixels import stored_pixels
from bsgi.reading.dicom_values import items, numbers, text
from builders.mr_dicom import write_series
from builders.nm_dicom import code, item, write_nm

PIXELS = np.random.default_rng(0).integers(0, 2**16, (6, 5), dtype=np.uint16)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.parametrize("undefined", ["nothing", "sequences", "items", "inner sequence"])
@pytest.mark.parametrize("private_bytes", [2, 2**18])
def test_nested_text_is_the_same_however_it_is_laid_out(tmp_path, syntax, undefined, private_bytes):
    detector = item(ViewCodeSequence=[code("1", "Данные")], ImageOrientationPatient=[1, 0, 0, 0, -1, 0])
    elements = {"SpecificCharacterSet": "ISO_IR 144", "DetectorInformationSequence": [item(), detector]}
    dataset = pydicom.dcmread(write_nm(tmp_path / "a", PIXELS, syntax, **elements))
    dataset.private_block(0x29, "Vendor", create=True).add_new(1, "OB", bytes(private_bytes))
    detector = dataset.DetectorInformationSequence[1]
    dataset["DetectorInformationSequence"].is_undefined_length = undefined == "sequences"
    detector["ViewCodeSequence"].is_undefined_length = undefined in ("sequences", "inner sequence")
    detector.is_undefined_length_sequence_item = undefined == "items"
    dataset.save_as(tmp_path / "a")
    for pixels in (False, True):
        with opened_dicom(tmp_path / "a", pixels=pixels) as file:
            empty, found = items(file, "DetectorInformationSequence")
            assert not empty.by_tag and numbers(found, "ImageOrientationPatient") == [1, 0, 0, 0, -1, 0]
            assert [text(each, "CodeMeaning") for each in items(found, "ViewCodeSequence")] == ["Данные"]
            assert np.array_equal(stored_pixels(file)[0], PIXELS)


@pytest.mark.parametrize("signed", [0, 1])
@pytest.mark.parametrize("bits", [16, 12])
def test_plain_pixels_are_pydicoms(tmp_path, signed, bits):
    path = write_nm(tmp_path / "a", PIXELS, PixelRepresentation=signed, BitsStored=bits, HighBit=bits - 1)
    with opened_dicom(path, pixels=True) as file:
        assert np.array_equal(stored_pixels(file)[0], pydicom.dcmread(path).pixel_array)


def test_no_tag_that_a_slice_needs_is_skipped(tmp_path, monkeypatch):
    (path,) = write_series(tmp_path, [PIXELS[None]], Geometry((1, 1, 1)), 97, "")
    definition, asked = dicom_values._definition, set()
    with opened_dicom(path, pixels=False) as file:
        monkeypatch.setattr(dicom_values, "_definition", lambda keyword: asked.add(keyword) or definition(keyword))
        slices_of(file)
    assert len(asked) > 30 and {definition(keyword)[0] for keyword in asked} <= set(SLICE_TAGS)
