"""A lesion is found, or the answer is "cannot tell". It is never lost in silence."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from bsgi.mri import doubts, examine, find_exam, load_phases, mapping
from bsgi.mri.anatomy.breasts import NO_OUTLINE
from bsgi.mri.drawing import label_places
from bsgi.mri.loading import LITTLE_ENHANCEMENT, Phases
from bsgi.mri.mapping import map_exam
from bsgi.mri.pictures import pictures
from bsgi.mri.regions import EnhancingRegion
from bsgi.mri.simulation import simulate_exam
from builders import mr_changes
from builders.mr_changes import RealExam, changed_copy, rician
from builders.mr_lesions import LesionPlanter, breast_with
from builders.mr_tissue_maps import dice, map_exam_of, tissue_shares


@pytest.fixture(scope="module")
def sagittal(unzipped):
    phases = load_phases(find_exam(unzipped / "nact"))
    return RealExam.of(phases, map_exam(phases).regions[0].mask(phases.pre.shape), "nact")


@pytest.fixture(scope="module")
def planter(sagittal):
    return LesionPlanter(sagittal)


@pytest.fixture(scope="module")
def axial_planter(shared_data):
    phases = load_phases(find_exam(shared_data / "mri_duke_153"))
    return LesionPlanter(RealExam.of(phases, map_exam(phases).regions[0].mask(phases.pre.shape), "duke"))


@pytest.fixture(scope="module")
def healthy():
    return map_exam(simulate_exam(1, findings={"L": "", "R": ""}).phases)


def mapped_of(exam):
    return map_exam(Phases(*exam.volumes, exam.geometry, "L"))


def with_ball(phases, centre, radius_mm, signals):
    offsets = np.ix_(
        *((np.arange(n) - at) * mm for n, at, mm in zip(phases.pre.shape, centre, phases.spacing, strict=True))
    )
    distances = np.sqrt(sum(each**2 for each in offsets))
    ball = distances < radius_mm
    pre, post1, post2 = (np.where(ball, np.float32(s), v) for s, v in zip(signals, phases.volumes, strict=True))
    return replace(phases, pre=pre, post1=post1, post2=post2), ball


def middle_of_left_breast(mapped):
    return np.argwhere(mapped.phases.refined(mapped.anatomy.mounds) & (mapped.breast_labels() == 1)).mean(axis=0)


@pytest.mark.parametrize("sd", [8, 12])
def test_noisy_air_is_not_body_and_the_heart_is_no_lesion(sagittal, sd):
    rng = np.random.default_rng(sd)
    shaded = mr_changes.shading(sagittal, rng)
    mapped, clean = mapped_of(replace(shaded, volumes=rician(shaded.volumes, sd, rng))), mapped_of(sagittal)
    volumes = [row["volume_ml"] for row in mapped.measurements]
    assert volumes[0] == pytest.approx(sagittal.tumour_ml, rel=0.2)
    assert max(volumes[1:]) < 5
    assert mapped.breasts[0].breast_ml == pytest.approx(clean.breasts[0].breast_ml, rel=0.15)


@pytest.mark.parametrize("change", [c for c in mr_changes.CHANGES if c.__name__ not in ("mastectomy", "one_breast")])
def test_the_tumour_survives_each_change(sagittal, change):
    phases, tumour, _ = changed_copy(sagittal, 0, [change])
    first = map_exam(phases).regions[0]
    assert first.values(tumour).mean() > 0.8
    assert first.inside.sum() == pytest.approx(tumour.sum(), rel=0.2)


@pytest.mark.parametrize(("kind", "site", "seed"), [("slow", "flank", 19), ("faint", "flank", 29)])
def test_a_vessel_does_not_stand_in_for_a_lesion_that_is_no_mass(planter, kind, site, seed):
    exam = planter.planted(kind, site, seed)
    mapped = mapped_of(exam)
    (breast,) = mapped.breasts
    assert breast.doubts == (doubts.UNLISTED,)
    assert breast.unexplained[0].values(exam.tumour).sum() > 0.1 * exam.tumour.sum()


@pytest.mark.parametrize(
    ("kind", "site", "seed", "doubt"),
    [
        ("faint", "wall", 52, doubts.UNLISTED),  # too small to be crowded, but its edge is sharp
        ("faint", "wall", 112, doubts.STRONG_BACKGROUND),  # most of what was taken for gland
        ("faint", "edge of the image", 137, doubts.UNLISTED),  # three times as large as a listed vessel
    ],
)
def test_a_lesion_that_is_no_region_is_doubted(axial_planter, planter, kind, site, seed, doubt):
    exam = (axial_planter, planter)[seed % 2].planted(kind, site, seed)
    phases, tumour, _ = changed_copy(exam, seed, mr_changes.OF_THE_SCAN)
    assert doubt in breast_with(map_exam(phases), tumour).doubts


def test_a_mass_at_the_lower_edge_is_not_the_liver(planter):
    exam = planter.at_lower_edge(21)
    assert mapped_of(exam).regions[0].values(exam.tumour).mean() > 0.8


@pytest.mark.parametrize(
    ("seed", "doubt"), [(0, doubts.UNEXPLAINED), (28, doubts.UNEXPLAINED), (3, doubts.UNEXPLAINED), (1, doubts.CUT_OFF)]
)
def test_a_mass_that_meets_the_heart_or_lies_in_a_cut_breast_is_doubted(axial_planter, planter, seed, doubt):
    exam = (axial_planter, planter)[seed % 2].at_lower_edge(seed)
    assert doubt in breast_with(mapped_of(exam), exam.tumour).doubts


def test_a_slow_lesion_in_dark_fat_is_not_moved_skin(planter):
    phases, tumour, _ = changed_copy(planter.planted("slow", "wall", 9043), 9043, mr_changes.OF_THE_SCAN)
    assert any(region.values(tumour).mean() > 0.8 for region in map_exam(phases).regions)


def test_an_exam_in_which_no_breast_stands_out_proves_nothing(planter):
    phases, _, _ = changed_copy(planter.planted("small", "anywhere", 12001), 12001, mr_changes.OF_THE_SCAN)
    (breast,) = map_exam(phases).breasts
    assert (breast.doubts, breast.ftv_ml) == ((doubts.IMPLAUSIBLE,), None)


def test_a_faint_mass_is_not_its_own_background():
    phases = simulate_exam(1, findings={"L": ""}).phases
    mapped = map_exam(phases)
    level = mapped.anatomy.tissue_level
    phases, _ = with_ball(phases, middle_of_left_breast(mapped), 32, (level, 1.3 * level, 1.6 * level))
    assert (mapped.breasts[0].doubts, map_exam(phases).breasts[0].doubts) == ((), (doubts.STRONG_BACKGROUND,))


def test_pieces_of_vessels_do_not_outrank_a_mass():
    exam = simulate_exam(3, 8, (40, 64, 104), {"L": "benign"})
    assert map_exam(exam.phases).regions[0].values(exam.lesions["L"]).mean() > 0.8


def test_bright_specks_do_not_crowd_a_mass_out_of_the_list(healthy):
    level, centre = healthy.anatomy.tissue_level, middle_of_left_breast(healthy)
    phases, mass = with_ball(healthy.phases, centre, 8, (level, 1.7 * level, 1.7 * level))
    for step in (*np.eye(3), *-np.eye(3)):
        phases, _ = with_ball(phases, centre + 22 * step / phases.spacing, 5.5, (level, 3 * level, 3 * level))
    *specks, last = map_exam(phases).regions
    assert (len(specks), last.values(mass).mean() > 0.8) == (5, True)


def test_a_mass_under_the_skin_is_not_the_liver_although_it_leaves_the_image(healthy):
    phases, level = healthy.phases, healthy.anatomy.tissue_level
    column = phases.pre.shape[2] // 2
    skin = healthy.phases.refined(healthy.anatomy.outline.body)[0, :, column].argmax()
    phases, ball = with_ball(phases, (0, skin + 7, column), 17, (level, 2.5 * level, 2.5 * level))
    mapped = map_exam(phases)
    assert any(region.values(ball).mean() > 0.5 for region in (*mapped.regions, *mapped.unexplained))


def test_a_rim_round_a_dead_core_is_one_region_or_if_it_is_faint_is_doubted(healthy):
    level, centre = healthy.anatomy.tissue_level, middle_of_left_breast(healthy)
    strong, faint = (with_ball(healthy.phases, centre, 18, (level, n * level, n * level))[0] for n in (1.7, 1.45))
    (strong, core), (faint, _) = (with_ball(each, centre, 14.5, (level,) * 3) for each in (strong, faint))
    assert map_exam(strong).measurements[0]["volume_ml"] == pytest.approx(4.19e-3 * (18**3 - 14.5**3), rel=0.2)
    left = map_exam(faint).breasts[0]
    assert left.doubts == (doubts.UNLISTED,)
    assert left.unexplained[0].values(core).sum() > 0.9 * core.sum()


def test_the_real_exams_raise_no_doubt_but_dukes_fat_is_uneven(sagittal, shared_data):
    duke = map_exam(load_phases(find_exam(shared_data / "mri_duke_153")))
    breasts = (*mapped_of(sagittal).breasts, *duke.breasts)
    assert not any(breast.doubts for breast in breasts)
    assert [mapping.UNEVEN_FAT in breast.notes for breast in breasts] == [False, True, True]


def test_the_breast_and_its_gland_in_a_real_shape(shared_data):
    shares = tissue_shares(shared_data / "breast_tissue_maps/exam_62.nrrd")
    exam = map_exam_of(shares, 248, lesions=4)
    mapped = map_exam(exam.phases)
    assert dice(mapped.breast_labels() > 0, exam.breast) > 0.93
    assert dice(mapped.on_exam_grid(mapped.gland), exam.gland) > 0.81
    assert [breast.bpe_percent for breast in mapped.breasts] == pytest.approx([exam.bpe_percent] * 2, abs=6)
    assert all(any(region.values(mask).mean() > 0.5 for region in mapped.regions) for mask in exam.lesions)
    for seed in (63, 249):  # a heart just under the wall, and gland that enhances by 43%
        assert not map_exam(map_exam_of(shares, seed, lesions=0).phases).regions


def test_an_empty_search_proves_nothing_in_uneven_fat(healthy):
    uneven = replace(healthy, tissues=replace(healthy.tissues, is_uneven=True))
    assert [(breast.ftv_ml, breast.doubts) for breast in uneven.breasts] == [(None, (mapping.UNEVEN_FAT,))] * 2


def test_an_empty_breast_has_no_tumour_volume_and_no_doubt(healthy):
    assert [(breast.ftv_ml, breast.doubts) for breast in healthy.breasts] == [(0, ()), (0, ())]


def test_a_mass_behind_the_wall_is_doubted_and_shown(healthy):
    anatomy, level = healthy.anatomy, healthy.anatomy.tissue_level
    room = (np.abs(anatomy.behind_wall_mm - 38) < 3) & ~ndimage.binary_dilation(anatomy.by_organs, iterations=5)
    places = np.argwhere(healthy.phases.refined(room & anatomy.mounds.any(axis=1, keepdims=True)))
    centre = places[np.abs(places[:, 0] - len(healthy.phases.pre) / 2).argmin()]
    phases, ball = with_ball(healthy.phases, centre, 9, (level, 3 * level, 3 * level))
    found = examine(phases)
    (row,) = (row for row in found.breast_rows() if row["category"] == "cannot tell")
    assert row["ftv_ml"] is None
    assert doubts.UNEXPLAINED in found.flags
    assert found.mapped.unexplained[0].values(ball).mean() > 0.8
    assert found.projection()[ball.any(axis=0)].min() > 0.5 * level, "dimmed, and not hidden"
    drawn = np.asarray(pictures(found)["projection_axial"])
    assert (drawn == (255, 145, 0)).all(axis=2).any()


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda p, level: replace(p, flags=(LITTLE_ENHANCEMENT,)), LITTLE_ENHANCEMENT),
        (lambda p, level: replace(p, pre=rician(p.pre, 1.2 * level, np.random.default_rng(0))), doubts.TOO_NOISY),
        (lambda p, level: p.cropped(np.s_[0:25, 0:80, 0:132]), doubts.CUT_OFF),
        (lambda p, level: replace(p, **dict.fromkeys(("pre", "post1", "post2"), 0 * p.pre + 9)), NO_OUTLINE),
    ],
)
def test_an_empty_search_proves_nothing_in_a_poor_exam(healthy, change, doubt):
    phases = change(healthy.phases, healthy.anatomy.tissue_level)
    for breast in map_exam(phases).breasts:
        assert doubt in breast.doubts
        assert breast.ftv_ml != 0


def test_a_speck_does_not_lift_the_doubt_of_a_poor_exam(healthy):
    level = healthy.anatomy.tissue_level
    phases, _ = with_ball(healthy.phases, middle_of_left_breast(healthy), 5, (level, 3 * level, 3 * level))
    left = map_exam(replace(phases, flags=(LITTLE_ENHANCEMENT,))).breasts[0]
    assert (left.regions, left.doubts) == (1, (LITTLE_ENHANCEMENT,))


def test_gland_that_enhances_as_a_lesion_would_is_doubted(healthy):
    gland, phases = healthy.on_exam_grid(healthy.gland), healthy.phases
    post = np.where(gland, 1.6 * phases.pre, phases.post1)
    for breast in map_exam(replace(phases, post1=post, post2=post)).breasts:
        assert doubts.STRONG_BACKGROUND in breast.doubts


def test_an_outline_that_leaves_the_lesion_in_air_is_implausible(healthy):
    in_air = EnhancingRegion(np.s_[0:2, 0:2, 0:2], np.ones((2, 2, 2), bool))
    columns = healthy.anatomy.columns(healthy.phases)["R"]
    assert doubts.anatomy_doubts(healthy.phases, healthy.anatomy, columns, None) == []
    assert doubts.anatomy_doubts(healthy.phases, healthy.anatomy, columns, in_air) == [doubts.IMPLAUSIBLE]


def test_an_implant_is_left_out_of_the_volumes(sagittal):
    (whole,), (breast,) = (
        mapped_of(e).breasts for e in (sagittal, mr_changes.implant(sagittal, np.random.default_rng(1)))
    )
    assert mapping.IMPLANT in breast.notes
    assert whole.breast_ml - 300 < breast.breast_ml < whole.breast_ml - 40


def test_labels_of_regions_in_one_place_do_not_overlap():
    places = np.array(label_places([(100, 100, 110, 110)] * 10, [], (300, 300)))
    gaps = np.abs(places[:, None] - places)[~np.eye(10, dtype=bool)]
    assert (gaps >= (28, 24)).any(axis=1).all()
