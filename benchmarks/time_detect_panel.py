"""What BSGIDetect's panel adds to the logic's own time, and how long Slicer's event loop ever has to wait.

It runs on the test host, so the scene and the slice pipelines are Slicer's own, but nothing is painted.
"""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from harness import Timing, once, warm
from slicer_host.host import shared_host

STUDY = "4 dual-head views, simulated"


def click(section, button) -> tuple[float, float]:
    """Seconds from a click to the end of its job, and the longest turn of the event loop meanwhile."""
    import slicer

    turns = [time.perf_counter()]
    button.click()
    while True:
        turns.append(time.perf_counter())
        slicer.app.processEvents()
        if not section.status.busy:
            break
        time.sleep(0.001)
    turns.append(time.perf_counter())
    assert not section.status.failed, section.status.text
    return turns[-1] - turns[0], max(after - before for before, after in pairwise(turns))


def row(feature: str, state: str, clicks: list[tuple[float, float]], note: str = "") -> Timing:
    stall = f"longest stall {max(stall for _seconds, stall in clicks) * 1000:.0f} ms"
    seconds = statistics.median(seconds for seconds, _stall in clicks)
    return Timing(feature, "panel", state, STUDY, seconds, note="; ".join(filter(None, (note, stall))))


def beside_the_logic(panel, feature: str, size: str, repeats: int) -> Timing:
    from bsgi.analysis import analyze_study
    from bsgi_slicer.scene.views import view_from_node

    views, settings = [view_from_node(node) for node in panel.logic.views()], panel.logic.settings()
    alone = warm(lambda: list(analyze_study(views, settings)), repeats)
    clicks = [click(panel.run, panel.run.run_button) for _ in range(repeats + 1)][1:]
    added = statistics.median(seconds for seconds, _stall in clicks) - alone
    note = f"the logic alone takes {alone:.2f} s, and the panel adds {added:.2f} s"
    return replace(row(feature, "warm", clicks, note), input=size)


def run() -> Iterator[Timing]:
    with shared_host().active() as host:
        import slicer

        yield Timing("Open BSGIDetect", "panel", "cold", "", once(lambda: host.open("BSGIDetect")))
        panel = host.open("BSGIDetect")
        yield row("Load the demo study", "cold", [click(panel.study, panel.study.demo_button)])
        yield row(
            "Scores and lesion maps", "cold", [click(panel.run, panel.run.run_button)], "includes loading the network"
        )
        slicer.mrmlScene.Clear(0)
        yield row("Load the demo study", "warm", [click(panel.study, panel.study.demo_button)])

        yield beside_the_logic(panel, "Scores and lesion maps", STUDY, repeats=7)
        yield row("Report", "warm", [click(panel.results, panel.results.report_button) for _ in range(4)][1:])
        for node in panel.logic.views()[1:]:
            panel.logic.use(node, False)
        panel.run.chooser.choose("thesis")
        yield beside_the_logic(panel, "Scores and occlusion, thesis", "1 dual-head view, simulated", repeats=2)
