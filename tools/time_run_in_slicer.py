"""Time the first Run and warm ones on the demo study in desktop Slicer, from the click until the heatmaps are painted.

Slicer --no-splash --additional-module-paths "$PWD"/BSGI*/ --python-script tools/time_run_in_slicer.py
"""

import statistics
import time

import slicer

from bsgi_slicer.self_test import SelfTest


def time_run(panel) -> tuple[float, float]:
    """Seconds on the clock, and seconds of Slicer's own CPU, which a busy machine changes less."""
    clock, cpu = time.perf_counter(), time.process_time()
    SelfTest().press(panel.run, panel.run.run_button)
    slicer.app.processEvents()
    return time.perf_counter() - clock, time.process_time() - cpu


def report(name: str, panel, runs: int) -> None:
    clock, cpu = map(statistics.median, zip(*(time_run(panel) for _ in range(runs)), strict=True))
    print(f"{name}: {clock:.2f} s, and {cpu:.2f} s of CPU in Slicer")


try:
    slicer.util.mainWindow().showMaximized()
    panel = SelfTest().open("BSGIDetect")
    SelfTest().press(panel.study, panel.study.demo_button)
    slicer.app.processEvents()
    report("First Run", panel, 1)
    report("Warm Run, median of 9", panel, 9)
    with slicer.util.RenderBlocker():  # without a graphics card, painting is most of the time
        report("Warm Run without painting", panel, 9)
finally:
    slicer.util.exit()
