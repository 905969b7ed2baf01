"""Maps, regions and motion correction."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from bsgi.core.flags import Flag
from bsgi.mri.anatomy.breasts import NO_OUTLINE, UNKNOWN_SIDE
from bsgi.mri.anatomy.fields import opened
from bsgi.mri.finding import find_exam
from bsgi.mri.loading import Phases, load_phases
from bsgi.mri.mapping import map_exam
from bsgi.mri.maps import MAP_NAMES
from bsgi.mri.motion import correct_motion
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import Geometry, read_image
from bsgi.reading.dce.grids import Upright, point_mm
from builders.mr_dicom import reoriented

ORIENTATIONS = [
    (order, flips)
    for order in itertools.permutations(range(3))
    for count in range(4)
    for flips in itertools.combinations(range(3), count)
]


def block_with(*lesions):
    """Tissue of signal 100 in 1 mm voxels, with a cube of 10 mm for each (post1, post2)."""
    volumes = np.full((3, 40, 40, 90), 100, np.float32)
    for index, (first, second) in enumerate(lesions):
        volumes[1:, 10:20, 10:20, 6 + 28 * index : 16 + 28 * index] = np.reshape([first, second], (2, 1, 1, 1))
    return Phases(*volumes, Geometry((1.0, 1.0, 1.0)))


def test_values_follow_their_definitions():
    mapped = map_exam(block_with((300, 240), (200, 205), (160, 200)))
    at = (15, 15, [10, 38, 66, 24])
    assert mapped.maps.subtraction1[at].tolist() == [200, 100, 60, 0]
    assert mapped.maps.subtraction2[at].tolist() == [140, 105, 100, 0]
    np.testing.assert_allclose(mapped.maps.percent_enhancement[at], [200, 100, 60, 0], rtol=1e-6)
    np.testing.assert_allclose(mapped.maps.signal_enhancement_ratio[at], [200 / 140, 100 / 105, 0.6, 0], rtol=1e-6)
    assert mapped.maps.kinetics[at].tolist() == [3, 2, 1, 0]
    rows = mapped.measurements
    assert [row["curve"] for row in rows] == ["washout", "plateau", "persistent"]
    assert [row["volume_ml"] for row in rows] == pytest.approx([1, 1, 1])
    assert [row["ftv_ml"] for row in rows] == pytest.approx([1, 1, 0])
    assert rows[0]["longest_diameter_mm"] == pytest.approx(9 * 3**0.5)
    assert [rows[0][f"centre_{axis}_mm"] for axis in "lps"] == pytest.approx([10.5, 14.5, 14.5])
    assert mapped.flags == (NO_OUTLINE, UNKNOWN_SIDE)


def test_maps_are_finite_where_the_signal_is_zero_or_returns_to_its_start():
    phases = block_with((300, 100))
    phases.pre[:, :3] = 0
    maps = map_exam(phases).maps
    assert all(np.isfinite(getattr(maps, name)).all() for name in MAP_NAMES)


@given(arrays(bool, (5, 6, 7), elements=st.integers(0, 9).map(bool)), st.tuples(*[st.integers(1, 4)] * 3))
def test_the_fast_opening_is_scipys(mask, size):
    np.testing.assert_array_equal(opened(mask, np.array(size)), ndimage.binary_opening(mask, np.ones(size)))


def test_left_stays_left_in_all_48_orientations():
    left_cancer = simulate_exam(3, shape=(34, 46, 74), findings={"L": "malignant", "R": ""})
    truth = point_mm(ndimage.center_of_mass(left_cancer.lesions["L"]), left_cancer.phases.geometry)
    upright = map_exam(left_cancer.phases).regions[0].mask(left_cancer.phases.pre.shape)
    assert upright[left_cancer.lesions["L"]].mean() > 0.9
    for order, flips in ORIENTATIONS:
        phases, turn = reoriented(left_cancer.phases, order, flips)
        np.testing.assert_array_equal(Upright.of(phases.geometry).turn(phases.pre), left_cancer.phases.pre)
        mapped = map_exam(phases)
        first = mapped.measurements[0]
        assert first["side"] == "L"
        assert [first[f"centre_{axis}_mm"] for axis in "lps"] == pytest.approx(truth, abs=2.5)
        np.testing.assert_array_equal(mapped.regions[0].mask(phases.pre.shape), turn(upright))


def test_the_midline_comes_from_the_patient_and_not_the_scanner(left_cancer):
    geometry = replace(left_cancer.phases.geometry, origin_mm=(-900.0, 0.0, 0.0))
    assert map_exam(replace(left_cancer.phases, geometry=geometry)).measurements[0]["side"] == "L"


def test_two_breasts_in_a_narrow_field_are_still_two(left_cancer):
    geometry = replace(left_cancer.phases.geometry, spacing_mm=(2.0, 1.6, 1.6))
    assert map_exam(replace(left_cancer.phases, geometry=geometry, side="R")).measurements[0]["side"] == "L"


def test_doubts_about_the_side_are_dropped_by_their_code_once_both_breasts_are_found(left_cancer):
    flags = (Flag("side_from_position", "reworded"), Flag("thin_slab", "seen from the side"))
    assert map_exam(replace(left_cancer.phases, flags=flags)).flags == flags[1:]
    assert map_exam(replace(block_with(), side="L", flags=flags)).flags == (*flags, NO_OUTLINE)


@pytest.mark.parametrize("sides", ["LR", "L", "R"])
def test_the_heart_and_liver_are_not_lesions(sides):
    for seed in range(4):
        phases = simulate_exam(seed, findings=dict.fromkeys(sides, "")).phases
        mapped = map_exam(phases)
        assert mapped.sides == tuple(sides)
        assert (phases.post1 - phases.pre)[~mapped.searched].max() > mapped.anatomy.tissue_level
        assert all(row["centre_p_mm"] < 20 and row["ftv_ml"] < 0.3 for row in mapped.measurements)


def test_motion_is_undone_without_shrinking_the_lesion(left_cancer):
    still = left_cancer.phases
    moving = replace(still, pre=ndimage.shift(still.pre, (1, -2, 1), order=0, mode="nearest"))
    corrected = correct_motion(moving)
    assert np.abs(corrected.pre - still.pre).mean() < 0.3 * np.abs(moving.pre - still.pre).mean()
    volumes = [map_exam(phases).measurements[0]["volume_ml"] for phases in (still, corrected)]
    assert volumes[1] == pytest.approx(volumes[0], rel=0.05)
    assert float(corrected.flags[-1].split()[4]) == pytest.approx(6.3, abs=1)


def test_a_thin_slab_is_not_corrected(left_cancer):
    thin = Phases(*(volume[20:24] for volume in left_cancer.phases.volumes), left_cancer.phases.geometry)
    assert correct_motion(thin).flags == ("too few slices for motion correction",)


def test_the_first_region_of_the_duke_exam_is_the_radiologists(shared_data):
    mapped = map_exam(load_phases(find_exam(shared_data / "mri_duke_153")))
    box = read_image(shared_data / "mri_duke_153/tumour_box.nii.gz").pixels > 0
    assert mapped.measurements[0]["side"] == "R"
    assert box[mapped.regions[0].mask(box.shape)].mean() > 0.9
    assert max(row["ftv_ml"] for row in mapped.measurements[1:]) < 1  # neither heart, liver nor moving skin


def test_the_sagittal_exam_has_one_large_tumour_in_the_left_breast(unzipped):
    mapped = map_exam(load_phases(find_exam(unzipped / "nact")))
    assert mapped.sides == ("L",)
    assert mapped.measurements[0]["ftv_ml"] > 20 * mapped.measurements[1]["ftv_ml"]
