"""A study's page as a physician uses it, judged by the pixels on the screen."""

import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import bsgi
from bsgi.analysis.demo import write_demo_study
from bsgi.core.flags import Flag
from bsgi.models.card import SIMULATED_CAVEAT
from bsgi.reports.sections import write_sections
from bsgi.reports.viewer import Outline, Pane, viewer
from builders.breasts import breast_view, disc
from builders.browser_pixels import HOSTILE, coloured, images_of, saved, shown, value_at
from builders.therapy import visit

STEPS = np.repeat([[0.0, 10, 20, 30, 40, 80]], 4, axis=1).repeat(8, axis=0)  # six upright bands


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The page is alone in its folder, so it can lean on no other file."""
    folder = tmp_path_factory.mktemp("demo")
    report = bsgi.analyze(write_demo_study(folder / "images"), folder / "out", steps="heatmap,segment").report
    (folder / "alone").mkdir()
    return shutil.copy(report, folder / "alone/report.html")


def page_of(folder, *viewers):
    write_sections(folder / "page.html", "Page", viewers)
    return folder / "page.html"


def bands(page, viewer=0):
    picture = shown(images_of(page, viewer)[0])
    return [value_at(picture, 0.5, (band + 0.5) / 6) for band in range(6)]


def greys(low, high):
    return pytest.approx(255 * np.clip((STEPS[0, ::4] - low) / (high - low), 0, 1), abs=3)


def slide(page, end, value):
    page.get_by_label(f"Window, {end} end").first.fill(str(value))


def study(folder, views, steps="segment"):
    named = [
        replace(view, source=f"view {at}", patient=view.patient or "P", study="S") for at, view in enumerate(views)
    ]
    return bsgi.analyze(named, folder / "out", steps=steps, allow_unsuitable=True).report


def titles(page):
    return page.locator(".pane > text:first-child").all_text_contents()


@pytest.mark.parametrize("kind", [np.float32, np.uint8])
def test_the_window_moves_inverts_and_resets_in_one_viewer_alone(open_page, tmp_path, kind):
    page = open_page(page_of(tmp_path, *[viewer([Pane("Steps", STEPS.astype(kind))], (0, 40), tallest=90)] * 2))
    assert bands(page) == greys(0, 40)
    slide(page, "high", 80)
    slide(page, "low", 20)
    assert bands(page) == greys(20, 80)
    assert page.locator(".window").all_text_contents() == ["20 to 80", "0 to 40"]
    page.get_by_label("Invert").first.check()
    assert bands(page) == greys(80, 20)
    assert bands(page, viewer=1) == greys(0, 40)
    slide(page, "high", 5)  # past the other end, which gives way
    assert bands(page) == pytest.approx([255, 0, 0, 0, 0, 0], abs=3)
    page.get_by_role("button", name="Reset").first.click()
    assert bands(page) == greys(0, 40)


def test_dragging_on_an_image_moves_the_window_until_the_button_is_released(open_page, tmp_path):
    page = open_page(page_of(tmp_path, viewer([Pane("Steps", STEPS)], (10, 50), tallest=90)))
    box = images_of(page)[0].bounding_box()
    x, y = box["x"] + 20, box["y"] + 20
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 200, y - 100)
    page.mouse.up()
    page.mouse.move(x, y)
    assert bands(page) == greys(10, 30)


def test_it_shows_without_a_script(browser, tmp_path):
    page = browser.browser.new_page(java_script_enabled=False, offline=True)
    page.goto(page_of(tmp_path, viewer([Pane("Steps", STEPS)], (10, 50), tallest=90)).as_uri())
    assert bands(page) == greys(10, 50)
    assert not page.get_by_label("Invert").is_visible()
    page.close()


def test_a_hot_pixel_or_a_hole_in_the_values_spoils_no_other_pixel(open_page, tmp_path):
    pixels = STEPS.copy()
    pixels[0, :3] = 1e9, np.nan, -np.inf
    assert bands(open_page(page_of(tmp_path, viewer([Pane("Steps", pixels)], (0, 40), tallest=90)))) == greys(0, 40)


def test_panes_share_a_scale_of_millimetres_only_if_each_has_one(open_page, tmp_path):
    panes = [Pane("Fine", np.ones((100, 100)), (0.5, 0.5)), Pane("Coarse", np.ones((10, 50)), (2.5, 2))]
    page = open_page(page_of(tmp_path, viewer(panes, (0, 2)), viewer([*panes, Pane("Picture", STEPS)], (0, 2))))
    (bar,), label = page.locator(".scale-bar").all(), page.get_by_text(" mm").text_content()
    millimetre = bar.bounding_box()["width"] / int(label.split()[0])
    sizes = [image.bounding_box()[side] / millimetre for image in images_of(page) for side in ("height", "width")]
    assert sizes == pytest.approx([50, 50, 25, 100], rel=0.01)


def test_each_overlay_lies_on_its_pixels_and_switches_off(open_page, tmp_path):
    spot = np.zeros((40, 60), bool)
    spot[8:16, 36:48] = True
    layers = {"outlines": [Outline(spot)], "heat": spot * 0.9, "classes": spot * 2, "background": spot}
    colours = {"plateau": (0, 255, 0), "washout": (255, 0, 0)}
    drawn = viewer([Pane("Spot", np.ones(spot.shape), **layers)], (0, 2), class_colours=colours, shown=(), tallest=200)
    page = open_page(page_of(tmp_path, drawn))
    (image,) = images_of(page)
    for name in ("Outlines", "Heatmap", "Kinetics", "Normal tissue"):
        page.get_by_label(name).check()
        places = np.argwhere(coloured(picture := shown(image))) / 5
        assert [*places.min(axis=0), *places.max(axis=0)] == pytest.approx([8, 36, 16, 48], abs=0.6), name
        assert name != "Kinetics" or picture[60, 210].tolist() == [255, 0, 0]
        page.get_by_label(name).uncheck()
    assert not coloured(shown(image)).any()


def test_it_opens_on_the_four_views_with_the_lesion_bare_and_the_caveat_said_once(open_page, demo):
    page = open_page(demo)
    assert titles(page) == ["Right CC", "Left CC", "Right MLO", "Left MLO"]
    boxes = [image.bounding_box() for image in images_of(page)]
    assert all(box["y"] == boxes[0]["y"] and box["y"] + box["height"] < 800 for box in boxes)
    assert [part.get_attribute("data-overlay") for part in page.locator("[data-overlay]:visible").all()] == [
        "labels"
    ] * 2
    text = page.locator("body").inner_text()
    assert text.count(SIMULATED_CAVEAT) == 1 and page.locator(".caveat").bounding_box()["y"] < boxes[0]["y"]
    assert not any(word in text.lower() for word in ("spread", "disagreement", "mirror", "flipped"))
    page.get_by_text("Technical details").click()
    assert "flipped" in page.locator("body").inner_text()


def test_each_head_can_be_shown(open_page, tmp_path):
    near, far = (breast_view(spots, counts=400).heads[0] for spots in ([(0, 60, 24)], []))
    page = open_page(study(tmp_path, [replace(breast_view(side="L"), heads=(near, far))]))
    page.get_by_label("Labels").uncheck()
    seen = []
    for choice in ("Head 1", "Mean of the heads", "Head 2"):
        page.get_by_label("Image").select_option(choice)
        seen.append(value_at(shown(images_of(page)[0]), 0.5, 60 / 170))
    assert seen == pytest.approx([200, 150, 100], abs=12)


def test_a_saved_figure_is_what_the_screen_shows_and_has_the_caveat(open_page, demo):
    page = open_page(demo)
    page.get_by_label("Invert").check()
    page.get_by_label("Heatmap").check()
    slide(page, "high", 1.8)
    screen, (name, file) = shown(page.locator(".viewer > svg")), saved(page, "PNG")
    figure = Image.open(file).convert("RGB")
    assert (name, figure.width) == ("Breast-gamma-study-SIM-2-00061.png", 3000)
    figure = np.asarray(figure.reduce(3)).astype(int)
    assert np.abs(figure[: len(screen) - 1] - screen[:-1]).mean() < 4
    assert screen.mean() > 150 and coloured(figure).sum() == pytest.approx(coloured(screen).sum(), rel=0.3)
    assert figure[len(screen) - 6 :].min() < 100  # the line under it
    drawing = ElementTree.parse(saved(page, "SVG")[1]).getroot()
    words = " ".join(drawing.itertext())
    assert words.count(SIMULATED_CAVEAT) == 1 and "0 to 1.8" in words and "SIM-2" not in words
    assert not drawing.findall(".//*[@data-overlay='outlines']")


@pytest.mark.parametrize("steps", ["segment", "detect"])
def test_a_bright_chest_wall_does_not_set_the_window_and_the_views_are_turned_to_hang(open_page, tmp_path, steps):
    views = []
    for quarters, (side, name) in enumerate([("L", "MLO"), ("L", "CC"), ("R", "CC"), ("R", "MLO")]):
        upright = breast_view([(-40, 60, 20)], quarters, counts=1000, wall=12, side=side, view=name)
        hung = upright.heads[0][:, ::-1] if side == "R" else upright.heads[0]
        views.append(replace(upright, heads=(np.rot90(hung, quarters).copy(),)))
    page = open_page(study(tmp_path, views, steps))
    assert titles(page) == ["Right CC", "Left CC", "Right MLO", "Left MLO"]
    for at, image in enumerate(images_of(page)):
        picture = shown(image)[:, :: 1 if at % 2 else -1]
        wall, tissue, lesion = (value_at(picture, *place) for place in [(0.5, 0.03), (0.65, 0.4), (75 / 230, 60 / 170)])
        assert (wall, tissue, lesion) == pytest.approx((255, 100, 200), rel=0.1)
    assert page.locator(".pane").filter(has_text="turned").count() == 3


def test_one_window_shows_which_breast_takes_up_more_whatever_the_length_of_the_scans(open_page, tmp_path):
    scans = [("R", "CC", 200, 600), ("L", "CC", 300, 600), ("R", "MLO", 100, 300)]
    views = [breast_view((), 1, counts=counts, side=side, view=name, duration_s=s) for side, name, counts, s in scans]
    page = open_page(study(tmp_path, views))
    tissue = [value_at(shown(image), 0.5, 0.5) for image in images_of(page)]
    assert tissue == pytest.approx([102, 153, 102], abs=8)
    assert page.locator(".pane").last.text_content().split() == ["Left", "MLO", "No", "image"]


def test_a_lesion_has_one_letter_in_all_its_views_and_phases(open_page, tmp_path):
    spots = [(25, 45, 24), (-30, 95, 14)]
    views = [view for phase in ("early", "delayed") for view in visit(0, spots, ("CC", "MLO"), phase=phase)]
    page = open_page(study(tmp_path, views))
    letters = [
        sorted(pane.locator("[data-overlay=labels]").all_text_contents()) for pane in page.locator(".pane").all()
    ]
    assert letters == [letters[0]] * 4 and len(set(letters[0])) == 2
    assert page.locator("h3").all_inner_texts() == ["Lesion A", "Lesion B"]


@pytest.mark.parametrize(
    ("depth_mm", "said"),
    [
        (80, "60 (clipped at the breast's thickness)"),
        (-20, "0 (clipped at the breast's surface)"),
        (59.5, "60, clipped"),
    ],
)
def test_a_clipped_depth_says_so(open_page, tmp_path, depth_mm, said):
    tissue, spot = np.full((92, 68), 200.0) * (disc(0, 0, 230)), disc(0, 60, 20)
    heads = tuple(np.float32(np.round(tissue + 600 * spot * np.exp(-0.015 * z))) for z in (depth_mm, 60 - depth_mm))
    page = open_page(study(tmp_path, [replace(breast_view(side="L"), heads=heads, thickness_mm=60)]))
    assert said in page.get_by_role("row", name="Depth (mm)").inner_text()


def test_users_text_stays_text_and_flags_are_sentences(open_page, tmp_path):
    flags = (Flag("repaired", "12 pixels were repaired"), Flag("low_counts", "low counts"), Flag("other", HOSTILE))
    view = breast_view([(0, 60, 20)], patient=HOSTILE, side="L", view=HOSTILE + "\x01", camera=HOSTILE, flags=flags)
    page = open_page(study(tmp_path, [view]))
    assert page.title() == page.locator("h1").text_content() == f"Breast gamma study: {HOSTILE}"
    assert titles(page)[0].startswith(f"Left {HOSTILE}") and page.locator("img").count() == 0
    said = [flag.split(". ", 1)[1] for flag in page.locator(".flags li").all_text_contents()]
    assert said[:3] == ["12 pixels were repaired.", "Low counts.", f"{HOSTILE}."]
    name, file = saved(page, "SVG")
    assert HOSTILE in "".join(ElementTree.parse(file).getroot().itertext())
    assert name.replace("-", "").removesuffix(".svg").isalnum()
    assert Image.open(saved(page, "PNG")[1]).width == 3000
