"""Outlining, measuring and exporting, and the effect's clicks and slider steps on the test host (no painting)."""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from scipy import ndimage

from bsgi.reading import Geometry, Segment, View
from bsgi.segmentation import OutlineSettings, measure, segment
from bsgi.segmentation.dicom_seg import write_dicom_seg
from bsgi.segmentation.seg_nrrd import write_seg_nrrd
from bsgi.simulation import simulate_patient
from bsgi.simulation.dicom import write_dicom
from harness import Timing, cold_command, cold_python, once, warm
from peers import outline_with_skimage as peer
from slicer_host.host import shared_host

SMALL, LARGE = "96 x 96, two heads, simulated", "480 x 480, one head, simulated"
PEER = "SciPy and scikit-image, with no search for faulty pixels"


def each(call: Callable[[View], object], views: list[View]) -> float:
    return warm(lambda: [call(view) for view in views], 3) / len(views)


def enlarged(view: View) -> View:
    rates = ndimage.zoom(ndimage.gaussian_filter(view.heads[0], 1), 5, order=1) / 5
    return View((np.random.default_rng(0).poisson(rates).astype(np.float32),), Geometry((0.492, 0.492)))


def logic_rows(views: list[View], size: str) -> Iterator[Timing]:
    peers = {
        "default": lambda view: peer.flattened(view.projection(), view.geometry.spacing_mm[0]),
        "thesis": lambda view: peer.thesis(view.projection()),
    }
    for method, theirs in peers.items():
        seconds = each(lambda view, method=method: segment(view, OutlineSettings(method)).masks, views)
        yield Timing(
            f"Outline a view, {method}", "Python", "warm", size, seconds, peer=PEER, peer_seconds=each(theirs, views)
        )
    seconds = each(lambda view: measure((found := segment(view)).breast, found.masks), views)
    yield Timing("Outline and measure a view", "Python", "warm", size, seconds)


def effect_rows(host, view: View, size: str) -> Iterator[Timing]:
    import slicer

    from bsgi_slicer.scene.views import add_view
    from BSGISegmentLib.self_test import click

    panel, volume = host.open("BSGISegment"), add_view(view, "view")
    yield Timing("Choose a view and see its candidates", "panel", "warm", size, once(partial(panel.receive, volume)))
    tool, breast = panel.outline.tool, segment(view).breast
    slicer.app.processEvents()
    pixels = np.random.default_rng(0).permutation(np.argwhere(breast.from_skin > 10))[:30]
    steps = {
        "Click to start a lesion": [partial(click, volume, (column, row, 0)) for row, column in pixels],
        "Step of the level slider": [partial(setattr, tool.options.level, "value", n / 50) for n in range(10, 40)],
    }
    for feature, calls in steps.items():
        times = [once(call) for call in calls]
        yield Timing(
            feature, "panel", "warm", size, statistics.median(times), note=f"slowest {max(times) * 1000:.0f} ms"
        )
    levels = count(30)

    def apply() -> None:
        tool.options.level.value = next(levels) / 100
        tool.apply()
        panel.measure.update()

    tool.pick_rank(0)
    yield Timing("Apply and measure", "panel", "warm", size, warm(apply))


def run() -> Iterator[Timing]:
    simulated = [view for index in range(12) for view in simulate_patient(9003, index, camera="ge") if view.lesions]
    views = [view.view for view in simulated]
    clearest = max(simulated, key=lambda view: view.lesions[0].tbr_mean)
    yield from logic_rows(views, SMALL)
    yield from logic_rows([enlarged(clearest.view)], LARGE)
    with tempfile.TemporaryDirectory() as scratch:
        folder, numbers, segments = Path(scratch), count(), [Segment("Lesion", clearest.mask)]
        write_dicom(path := folder / "view.dcm", clearest, "study")
        seconds = warm(lambda: write_seg_nrrd(folder / "a.seg.nrrd", segments, clearest.view.geometry))
        yield Timing("Write .seg.nrrd", "Python", "warm", SMALL, seconds)
        seconds = warm(lambda: write_dicom_seg(folder / str(next(numbers)), clearest.view, segments, sources=[path]))
        yield Timing("Write DICOM SEG", "Python", "warm", SMALL, seconds)
        code = f"import bsgi; bsgi.segment(bsgi.read_view({str(path)!r})).masks"
        yield Timing("Read and outline a view", "Python", "cold", SMALL, *cold_python("-c", code))
        arguments = ("analyze", path, "--steps", "segment", "--out", folder / "out")
        yield Timing("Outline, measure and report a view", "command", "cold", SMALL, *cold_command(*arguments))
    with shared_host().active() as host:
        yield Timing("Open BSGISegment", "panel", "cold", "", once(lambda: host.open("BSGISegment")))
        yield from effect_rows(host, clearest.view, SMALL)
        yield from effect_rows(host, enlarged(clearest.view), LARGE)
