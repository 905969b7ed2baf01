"""The patient's page, the waterfall plot and the cohort's table, in a browser."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import bsgi
from bsgi.core.image import Geometry, Image
from bsgi.reading import read_image
from bsgi.reports.response import Thresholds, outcomes, waterfall, write_patient_page
from builders.browser_pixels import HOSTILE, coloured, images_of, shown, value_at
from builders.cohort_studies import rows_of
from builders.therapy import visit, write_series

RECIST = Thresholds(-30, 20)
DIAMETERS = {"gone": (30, 18, 0), HOSTILE: (20, 21), "grows": (12, 36), "shrinks": (32, 16), "once": (20,)}


def views_of(patient, sizes):
    return [
        view
        for at, mm in enumerate(sizes)
        for view in visit(at, [(20, 60, mm)] if mm else [], patient=patient, counts=400)
    ]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    views = [view for patient, sizes in DIAMETERS.items() for view in views_of(patient, sizes)]
    return analysed(views, tmp_path_factory.mktemp("cohort"))


def analysed(views, folder):
    return bsgi.analyze(write_series(folder, views), folder / "out", steps="segment", jobs=1).out


def page_of(out, patient):
    return out / next(row["page"] for row in rows_of(out / "response.csv") if row["patient"] == patient)


def millimetre(page):
    label = page.locator(".viewer text", has_text=" mm").first.text_content()
    return page.locator(".scale-bar").first.bounding_box()["width"] / int(label.split()[0])


def bright_width(page, image):
    """Of what is brighter than half way from the picture's middle to its tissue, in millimetres."""
    picture = shown(image)
    line = picture[len(picture) // 2].mean(axis=1)
    level = (value_at(picture, 0.5, 0.5) + value_at(picture, 0.2, 0.5)) / 2
    return (line[len(line) // 6 :] > level).sum() / millimetre(page)


def response_row(number, change, size_mm=None, **cells):
    row = {
        "patient": "P",
        "side": "L",
        "lesion_id": "1",
        "modality": "mri",
        "date": None,
        "flags": [],
        "change": change,
    }
    return row | {"visit_number": number, "days_since_baseline": None, "size_mm": size_mm} | cells


def test_a_lesion_is_shown_against_baseline_on_one_scale(open_page, cohort):
    page = open_page(page_of(cohort, "gone"))
    titles = page.locator(".pane > text:first-child").all_text_contents()
    assert titles == ["Baseline", "Day 60: smaller", "Day 120: gone"]
    assert all(coloured(shown(image)).any() for image in images_of(page))
    page.get_by_label("Outlines").uncheck()
    first, second, last = images_of(page)
    assert [bright_width(page, each) for each in (first, second)] == pytest.approx([30, 18], abs=3)
    assert value_at(shown(last), 0.5, 0.5) == pytest.approx(value_at(shown(first), 0.2, 0.5), abs=15)
    sizes = page.get_by_role("row", name="Longest diameter").get_by_role("cell").all_inner_texts()
    percent = float(
        next(row for row in rows_of(cohort / "response.csv") if row["change"] == "smaller")["size_change_percent"]
    )
    assert sizes[-2].endswith(f"−{-percent:.0f}%, exceeds noise") and sizes[-1] == "0\n−100%, exceeds noise"
    page.get_by_role("link", name="2026-03-02").click()
    page.wait_for_url("**/studies/**")
    diameter = page.get_by_role("row", name="Diameter (mm)").get_by_role("cell").last.inner_text()
    assert sizes[-2].startswith(diameter) and float(diameter) == pytest.approx(18, abs=2.5)


def test_the_waterfall_has_a_bar_for_each_followed_lesion_which_opens_its_page(open_page, cohort):
    page = open_page(cohort / "report.html")
    names = [text.split(", lesion")[0] for text in page.locator(".waterfall a title").all_text_contents()]
    assert names == ["grows", HOSTILE, "shrinks", "gone"]
    heights = [bar.evaluate("bar => bar.getBBox().height") for bar in page.locator(".bar").all()]
    assert [100 * height / heights[-1] for height in heights] == pytest.approx([100, 5, 50, 100], abs=7)
    assert [bar.get_attribute("opacity") for bar in page.locator(".bar").all()] == [None, "0.4", None, None]
    assert "clipped at +100%" in page.locator(".waterfall").text_content()
    page.locator("#response").get_by_role("link", name=HOSTILE).click()
    page.wait_for_url("**/patients/**")
    assert page.locator("h1").text_content().endswith(HOSTILE) and HOSTILE in page.locator("h2").text_content()
    assert "within noise" in page.get_by_role("row", name="Longest diameter").inner_text()
    page.go_back()
    box = page.locator(".bar").last.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_url(page_of(cohort, "gone").as_uri())


def test_the_waterfall_is_also_a_figure_that_names_nobody(cohort):
    figure = ElementTree.parse(cohort / "waterfall.svg").getroot()
    assert len(figure.findall(".//*[@class='bar']")) == 4
    assert "4 lesions of 4 patients" in "".join(figure.itertext())
    assert "shrinks" not in (cohort / "waterfall.svg").read_text("utf-8")


def test_the_cohorts_table_filters_and_sorts(open_page, cohort):
    page = open_page(cohort / "report.html")
    patients = page.locator("#cohort tbody td:nth-child(2) a")
    assert patients.all_text_contents().count(HOSTILE) == 2
    page.get_by_role("button", name="Lesions").click()
    assert patients.last.text_content() == "gone"
    page.get_by_label("Filter").fill("shrinks 2026-03")
    assert patients.all_text_contents() == ["shrinks"]


def test_what_was_not_compared_gets_no_bar_and_is_counted():
    change = {"size_change_percent": -40, "size_exceeds_noise": True}
    rows = [response_row(1, "baseline", 20), response_row(2, "smaller", 12, **change), response_row(3, "not imaged")]
    rows += [response_row(2, "new", 10, lesion_id="2"), response_row(3, "smaller", 6, lesion_id="2", **change)]
    rows += [response_row(1, "baseline", 9, side="R"), response_row(2, "cannot tell", side="R")]
    lesions = outcomes(rows)
    assert [(row["verdict"], row["percent"]) for row in lesions] == [
        ("smaller", -40),
        ("new", None),
        ("cannot tell", None),
    ]
    drawn = waterfall(lesions, RECIST)
    assert drawn.count('class="bar"') == 1
    assert "1 new, 0 shrunk or gone, 1 not compared" in drawn and "also has a new lesion" in drawn


def test_volumes_of_different_planes_and_voxels_are_cut_alike(open_page, tmp_path):
    """A mass, with a dimmer satellite in front of it, to its left and above it. The second exam is sagittal."""
    sagittal = (0, 0, -1, 1, 0, 0, 0, -1, 0)
    files, rows = {}, []
    for number, geometry in enumerate([Geometry((2, 1, 1)), Geometry((1.5, 0.8, 0.8), direction=sagittal)], 1):
        shape = [round(90 / mm) for mm in geometry.spacing_mm]
        centre = [0.45 * length for length in shape]
        steps = (np.indices(shape).T - centre) * geometry.spacing_mm
        left, back, up = (steps[..., ::-1] @ np.reshape(geometry.direction, (3, 3)).T).T
        mass = left**2 + back**2 + up**2 < 10**2
        satellite = (np.hypot(back + 15, np.hypot(left - 15, up)) < 5) | (
            np.hypot(back + 15, np.hypot(left, up - 15)) < 5
        )
        files |= {
            f"{number}": Image(number * (2.0 * mass + satellite), geometry),
            f"mask {number}": Image(mass, geometry),
        }
        seen = {"pixels": f"{number}", "mask": f"mask {number}", "centre": centre, "tissue": number, "meaning": "Rise"}
        rows.append(response_row(number, "stable", 20, sightings=[seen | {"view": "", "chest_wall": None}]))
    write_patient_page(tmp_path / "page.html", rows, files.__getitem__, RECIST, {})
    page = open_page(tmp_path / "page.html")
    page.get_by_label("Outlines").uncheck()
    for at, image in enumerate(images_of(page)):
        picture = shown(image)
        satellite = value_at(picture, 0.2, 0.8 if at < 2 else 0.2)
        assert (value_at(picture, 0.5, 0.5), satellite, value_at(picture, 0.8, 0.8)) == pytest.approx(
            (255, 128, 0), abs=5
        )
        assert (picture[len(picture) // 2, :, 0] > 128).sum() / millimetre(page) == pytest.approx(20, abs=2.5)
    assert at == 3


def test_a_page_whose_image_has_gone_keeps_its_figures_and_says_so(tmp_path):
    seen = {"pixels": "gone.nrrd", "mask": None, "centre": (1, 1), "tissue": 1}
    rows = [response_row(1, "baseline", 23.4, sightings=[seen]), response_row(2, "not imaged")]
    write_patient_page(tmp_path / "page.html", rows, lambda name: read_image(tmp_path / name), RECIST, {})
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "has gone from the results" in page and "23.4" in page and 'class="viewer"' not in page


def test_a_page_follows_the_results_and_is_not_written_twice(tmp_path):
    first, second = views_of("P.1", (30, 15))
    others = views_of("P/1", (20, 20))

    def pages(views):
        out = analysed(views, tmp_path)
        return {path: (path.stat().st_mtime_ns, path.read_text("utf-8")) for path in out.glob("patients/*")}

    before, own = pages([first, second, *others]), page_of(tmp_path / "out", "P.1")
    assert len({path.name.lower() for path in before}) == 2
    own.unlink()
    assert pages([first, second, *others])[own][1] == before[own][1]
    after = pages([first, replace(second, heads=visit(1, [])[0].heads), *others])
    assert "Day 60: smaller" in before.pop(own)[1] and "Day 60: gone" in after.pop(own)[1]
    assert after == before
    assert pages([first, others[0]]) == {}
    assert 'class="bar"' not in (tmp_path / "out/waterfall.svg").read_text("utf-8")
