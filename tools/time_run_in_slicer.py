"""Time a warm Run on the demo study in desktop Slicer, from the click until the heatmaps are painted.

Slicer --no-splash --additional-module-paths "$PWD"/BSGI*/ --python-script tools/time_run_in_slicer.py
"""

import statistics
import time

import slicer

from bsgi_slicer.self_test import SelfTest


def seconds_of_run(panel) -> float:
    start = time.perf_counter()
    SelfTest().press(panel.run, panel.run.run_button)
    slicer.app.processEvents()
    return time.perf_counter() - start


try:
    slicer.util.mainWindow().showMaximized()
    panel = SelfTest().open("BSGIDetect")
    SelfTest().press(panel.study, panel.study.demo_button)
    first, *warm = (seconds_of_run(panel) for _ in range(10))
    print(f"First Run {first:.2f} s; warm, median {statistics.median(warm):.2f} s, fastest {min(warm):.2f} s")
    with slicer.util.RenderBlocker():  # without a graphics card, painting is most of the time
        print(f"Warm Run without painting, median {statistics.median(seconds_of_run(panel) for _ in range(9)):.2f} s")
finally:
    slicer.util.exit()
