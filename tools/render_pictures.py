"""Draw the extension's icon, the Sample Data thumbnail and the screenshots: `python tools/render_pictures.py`.

They are rendered on the test host: the views by Slicer's own libraries, and the panels by Qt, with stand-ins for
Slicer's own controls.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCREENSHOTS = ROOT / "Resources" / "Screenshots"


def save_icon() -> None:
    import qt

    icon = qt.QIcon(str(ROOT / "BSGIDetect" / "Resources" / "Icons" / "BSGIDetect.svg"))
    icon.pixmap(128, 128).save(str(ROOT / "Resources" / "BSGI.png"))


def save_screenshot(host, module: str) -> None:
    from slicer_host.standins.views import side_by_side

    panel = host.picture_of_panel(module)
    picture = side_by_side([panel, host.picture_of_views(size=(760, panel.height))], gap=6)
    picture.save(SCREENSHOTS / f"{module.removeprefix('BSGI').lower()}.png", optimize=True)


def press(section, button) -> None:
    from bsgi_slicer.self_test import SelfTest

    SelfTest().press(section, button)


def main() -> None:
    sys.path.append(str(ROOT / "Testing"))
    from slicer_host.host import shared_host

    SCREENSHOTS.mkdir(exist_ok=True)
    with shared_host().active() as host, host.checked():
        save_icon()
        detect = host.open("BSGIDetect")
        press(detect.study, detect.study.demo_button)
        host.picture_of_views(size=(192, 128)).save(ROOT / "BSGICore" / "Resources" / "Icons" / "BSGIDemo.png")
        press(detect.run, detect.run.run_button)
        save_screenshot(host, "BSGIDetect")

        press(detect.results, detect.results.outline_button)
        segment = host.open("BSGISegment")
        segment.outline.tool.options.apply.click()
        host.app.processEvents()
        save_screenshot(host, "BSGISegment")

        receptor = host.open("BSGIReceptor")
        press(receptor.training, receptor.training.simulate_button)
        press(receptor.training, receptor.training.train_button)
        press(receptor.prediction, receptor.prediction.predict_button)
        press(receptor.lesions, receptor.lesions.measure_button)
        receptor.training.box.collapsed = True  # it shows this computer's temporary folder
        save_screenshot(host, "BSGIReceptor")


if __name__ == "__main__":
    main()
