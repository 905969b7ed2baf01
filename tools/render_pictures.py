"""Draw the extension's icon, the Sample Data thumbnail and the screenshots, all from simulated data.

Slicer --no-splash --additional-module-paths "$PWD"/BSGI*/ --python-script tools/render_pictures.py

Use a new profile and a screen of 1920 x 1080. It fails if a result or the next button is out of sight.
"""

import sys
import time
import traceback
from pathlib import Path

import qt
import slicer

from bsgi_slicer.self_test import SelfTest

ROOT = Path(__file__).resolve().parents[1]
press = SelfTest().press


def settle() -> None:
    for _turn in range(50):
        slicer.app.processEvents()
        time.sleep(0.02)


def save_screenshot(name: str, *in_sight) -> None:
    settle()
    for widget in in_sight:  # a long table need only show its first rows
        if widget.visibleRegion().boundingRect().height() < min(widget.height, 100):
            raise AssertionError(f"A {widget.className()} of {name} is out of sight.")
    slicer.util.mainWindow().grab().save(str(ROOT / "Resources" / "Screenshots" / f"{name}.png"))


def main() -> None:
    slicer.util.mainWindow().showMaximized()
    settle()
    for is_visible in (True, False):  # so that the status bar's icon tells only of what is logged from here on
        slicer.util.setErrorLogVisible(is_visible)
    icon = qt.QIcon(str(ROOT / "BSGIDetect" / "Resources" / "Icons" / "BSGIDetect.svg"))
    icon.pixmap(128, 128).save(str(ROOT / "Resources" / "BSGI.png"))

    receptor = SelfTest().open("BSGIReceptor")
    press(receptor.training, receptor.training.simulate_button)
    press(receptor.training, receptor.training.train_button)
    model = receptor.prediction.chooser.model
    slicer.mrmlScene.Clear(0)

    detect = SelfTest().open("BSGIDetect")
    press(detect.study, detect.study.demo_button)
    settle()
    thumbnail = slicer.app.layoutManager().viewport().grab().scaledToWidth(192, qt.Qt.SmoothTransformation)
    thumbnail.save(str(ROOT / "BSGICore" / "Resources" / "Icons" / "BSGIDemo.png"))
    press(detect.run, detect.run.run_button)
    save_screenshot("detect", detect.results.tree, detect.results.outline_button)

    press(detect.results, detect.results.outline_button)
    segment = slicer.util.getModuleWidget("BSGISegment")
    segment.outline.tool.options.apply.click()
    save_screenshot("segment", segment.measure.lesions.widget, segment.outline.onward)

    press(segment.outline, segment.outline.onward)
    receptor.prediction.chooser.choose(model)
    press(receptor.prediction, receptor.prediction.predict_button)
    save_screenshot("receptor", receptor.prediction.table.widget)


if __name__ == "__main__":
    try:
        main()
    except Exception:  # noqa: BLE001 - after an uncaught error Slicer would wait for ever
        traceback.print_exc(file=sys.stdout)
        slicer.util.exit(1)
    else:
        slicer.util.exit(0)
