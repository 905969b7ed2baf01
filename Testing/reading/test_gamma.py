from datetime import datetime

import numpy as np
import pytest
from pydicom import uid

from bsgi.errors import InputError
from bsgi.reading import read_image, read_view
from bsgi.simulation import simulate_patient
from bsgi.simulation.dicom import write_dicom
from builders.nm_dicom import breast, code, item, window, write_nm

FLAT = np.full((8, 6), 100)


@pytest.fixture
def read(tmp_path):
    return lambda frames=FLAT, **elements: read_view(write_nm(tmp_path / "view.dcm", frames, **elements))


def windowed(*levels):
    return np.array([[[FLAT * 0 + level]] * 2 for level in levels])


def test_projections_of_two_heads(read):
    view = read([FLAT * 0 + 4, FLAT * 0 + 16])
    levels = {name: pixels.mean() for name, pixels in view.projections().items()}
    assert levels == {"top": 4, "bottom": 16, "mean": 10, "geometric_mean": 8}
    assert read_image(view.source).pixels.mean() == 10


def test_frames_follow_the_vectors_not_their_position(read):
    frames = np.array([[[FLAT * 0 + 1, FLAT * 0 + 10], [FLAT * 0 + 2, FLAT * 0 + 20]]])
    view = read(frames, DetectorVector=[1, 2, 1, 2], TimeSliceVector=[1, 1, 2, 2])
    assert [head[0, 0] for head in view.heads] == [3, 30]
    assert view.time_frames[:, 0, 0].tolist() == [11, 22]


def test_without_vectors_frames_are_in_the_standard_order(read):
    view = read([FLAT, FLAT * 2], DetectorVector=None, EnergyWindowVector=None)
    assert view.counts_per_detector == [4800, 9600]


def test_summed_frames_do_not_overflow(read):
    view = read(np.full((1, 1, 8, 8, 6), 40_000))
    assert view.heads[0].max() == 320_000
    assert view.duration_s == 480


def test_duration_adds_up_the_phases(read):
    phases = [item(ActualFrameDuration=ms, NumberOfFramesInPhase=count) for ms, count in ((1000, 2), (30_000, 1))]
    assert read(np.ones((1, 1, 3, 8, 6)), PhaseInformationSequence=phases).duration_s == 32


def test_rescaling_is_applied_once_and_recorded(read):
    plain, scaled = read(), read(RescaleSlope=0.5, RescaleIntercept=0)
    assert (plain.heads[0][0, 0], plain.are_counts, plain.flags) == (100, True, ())
    assert (scaled.heads[0][0, 0], scaled.are_counts) == (50, False)
    assert scaled.details["rescale"] == {"slope": 0.5, "intercept": 0}


def test_lossy_compression_is_flagged(read):
    view = read(LossyImageCompression="01")
    assert not view.are_counts and "lossy" in view.flags[0]


@pytest.mark.parametrize(
    "windows",
    [
        [window(108, 126), window(126, 154)],
        [window(110, 142, "Lower scatter"), window(126, 154, "Tc99m")],
        [item(EnergyWindowName="Tc99m_SC"), item(EnergyWindowName="Tc99m_EM")],
    ],
)
def test_scatter_is_left_out_even_when_it_has_more_counts(read, windows):
    view = read(windowed(9, 5), EnergyWindowInformationSequence=windows)
    assert view.counts_per_detector == [240, 240]
    assert not any("photopeak" in flag for flag in view.flags)
    named = [(part["head"], part["counts"], part["used"]) for part in view.details["parts"]]
    assert named == [(1, 432, False), (2, 432, False), (1, 240, True), (2, 240, True)]


def test_undescribed_windows_are_not_added_and_the_choice_is_flagged(read):
    view = read(windowed(3, 5))
    assert view.counts_per_detector == [240, 240]
    assert "most counts" in view.flags[0]


def test_another_nuclides_scatter_is_not_taken_for_technetium(read):
    iodine = [item(RadionuclideCodeSequence=[code("C-114A4", "123 Iodine")])]
    windows = [window(130, 143), window(143, 175)]
    view = read(windowed(3, 5), EnergyWindowInformationSequence=windows, RadiopharmaceuticalInformationSequence=iodine)
    assert view.counts_per_detector == [240, 240]


@pytest.mark.parametrize("spacing", [None, "", [0, 0]])
def test_an_unknown_pixel_size_stays_unknown(read, spacing):
    assert read(PixelSpacing=spacing).geometry.spacing_mm is None


def test_spacing_is_row_then_column(read):
    assert read(PixelSpacing=[2, 3]).geometry.spacing_mm == (2, 3)


def test_side_and_view_are_unknown_until_set(read):
    view = read(DetectorInformationSequence=[])
    assert (view.side, view.view) == ("", "")
    view = read_view(view.source, side="L", view="MLO", pixel_mm=3.2)
    assert (view.side, view.view, view.geometry.spacing_mm) == ("L", "MLO", (3.2, 3.2))
    with pytest.raises(InputError, match="neither L nor R"):
        read_view(view.source, side="up")
    with pytest.raises(InputError, match="cannot be -1 mm"):
        read_view(view.source, pixel_mm=-1)


@pytest.mark.parametrize(
    ("value", "view"), [("399162004", "CC"), ("R-10242", "CC"), ("399368009", "MLO"), ("399268006", "MLO")]
)
def test_view_codes(read, value, view):
    assert read(DetectorInformationSequence=[item(ViewCodeSequence=[code(value)])]).view == view


@pytest.mark.parametrize(
    ("text", "side", "view"),
    [
        ("LCC", "L", "CC"),
        ("rmlo_H2", "R", "MLO"),
        ("02 CC R", "R", "CC"),
        ("Left breast, medio-lateral oblique", "L", "MLO"),
        ("mamma re craniocaudaal", "R", ""),
        ("Sein gauche CC", "L", "CC"),
        ("L XCCL", "L", "XCC"),
        ("Det 1 CC", "", "CC"),
        ("R VENTRAL L FRUEH", "", ""),
        ("R CC L", "", "CC"),
        ("LCC RCC", "", "CC"),
        ("L CC/MLO", "L", ""),
        ("JERINGA DE 5 CC", "", ""),
        ("ACCURACY, BRIGHT", "", ""),
    ],
)
def test_side_and_view_from_text(read, text, side, view):
    found = read(SeriesDescription=text)
    assert (found.side, found.view) == (side, view)


def test_codes_come_before_text_and_a_conflict_is_told_until_it_is_settled(read):
    view = read(ImageLaterality="R", SeriesDescription="L CC")
    assert (view.side, view.flags) == ("R", ("the side is coded as R, but the description says L",))
    assert read_view(view.source, side="L").flags == ()


@pytest.mark.parametrize(("region", "side"), [("76752008", "R"), ("T-D0010", "")])
def test_an_anatomy_modifier_counts_only_on_the_breast(read, region, side):
    anatomy = item(CodeValue=region, AnatomicRegionModifierSequence=[code("24028007", "Right")])
    assert read(AnatomicRegionSequence=[anatomy]).side == side


def test_dose_in_becquerels_and_an_injection_before_midnight(read):
    agent = item(RadionuclideTotalDose=7.4e8, RadiopharmaceuticalStartTime="235500")
    view = read(AcquisitionTime="000500", RadiopharmaceuticalInformationSequence=[agent])
    assert (view.dose_mbq, view.injected) == (740, datetime(2024, 2, 29, 23, 55))


def test_true_counts_saved_as_a_secondary_capture_are_read(read):
    assert read(SOPClassUID=uid.SecondaryCaptureImageStorage, PixelRepresentation=1).counts_per_detector == [4800]


@pytest.mark.parametrize(
    ("frames", "elements", "cause"),
    [
        (FLAT, {"ImageType": ["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"]}, "tomography"),
        (FLAT, {"ImageType": None, "SliceVector": [1]}, "tomography"),
        (FLAT, {"ImageType": ["ORIGINAL", "PRIMARY", "STATIC", "TRANSMISSION"]}, "transmission"),
        (FLAT, {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "screenshot"),
        (FLAT, {"SOPClassUID": uid.SecondaryCaptureImageStorage, "BitsAllocated": 8}, "screenshot"),
        (FLAT, {"SamplesPerPixel": 3}, "screenshot"),
        (
            FLAT,
            {"Modality": "OT", "SOPClassUID": uid.SecondaryCaptureImageStorage, "BurnedInAnnotation": "YES"},
            "screenshot",
        ),
        (FLAT, {"EnergyWindowInformationSequence": [window(108, 126, "Scatter")]}, "no photopeak"),
        (FLAT, {"PixelData": None}, "no pixel data"),
        (FLAT, {"Rows": None}, "holds no image"),
        (FLAT, {"Rows": 80}, "damaged or incomplete"),
        ([FLAT] * 3, {}, "3 detectors"),
        ([FLAT] * 2, {"DetectorVector": None, "NumberOfDetectors": None}, "does not account for"),
        (np.ones((1, 2, 2, 8, 6)), {"DetectorVector": [1, 1, 1, 2]}, "different numbers of frames"),
        (
            [FLAT] * 2,
            {"DetectorInformationSequence": [item(ViewCodeSequence=[code("1", name)]) for name in ("LCC", "RCC")]},
            "different views",
        ),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, frames, elements, cause):
    with pytest.raises(InputError, match=f"view.dcm.*{cause}"):
        read(frames, **elements)


def test_another_modality_is_read_as_what_it_is(read):
    view = read(breast(), Modality="CT", SOPClassUID=uid.CTImageStorage, RescaleIntercept=-1024)
    assert (view.modality, view.are_counts, view.heads[0].min()) == ("CT", False, -1024)


@pytest.mark.parametrize("index", range(4))
def test_a_simulated_view_comes_back_as_it_was_made(tmp_path, index):
    simulated = simulate_patient(3, index, "wide")[index]
    write_dicom(tmp_path / "view.dcm", simulated, "study")
    view = read_view(tmp_path / "view.dcm")
    assert np.array_equal(view.heads, simulated.view.heads)
    assert view.simulated
    for name in ("patient", "side", "view", "camera", "acquired", "injected"):
        assert getattr(view, name) == getattr(simulated.view, name)
    for name in ("thickness_mm", "dose_mbq", "duration_s"):
        assert getattr(view, name) == pytest.approx(getattr(simulated.view, name))
