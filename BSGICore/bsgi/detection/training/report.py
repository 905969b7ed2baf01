"""What a detector adds to the training report: figures by camera, and pictures of its errors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from bsgi.learning.validation import HeldOut, Validated
from bsgi.reports.layers import outline_path
from bsgi.reports.page import picture_uri, render
from bsgi.reports.sections import Listing, section
from bsgi.reports.validation import estimate
from bsgi.reports.view_pictures import grey_picture

_GALLERY_PICTURES = 12  # of each kind of error


def sections(result: Validated) -> Iterator[Markup]:
    if subsets := [(name, f["images"], estimate(f, "auroc")) for name, f in result.metrics["subsets"].items()]:
        yield section("Subsets", tables=[Listing(("Subset", "Images", "AUROC (95% interval)"), subsets)])
    held = result.held_out
    for label, heading in ((1, "Missed positives"), (0, "False alarms")):
        wrong = np.flatnonzero((held.data.labels == label) & (held.calls != label)).tolist()
        worst = sorted(wrong, key=lambda index: -abs(label - held.scores[index]))[:_GALLERY_PICTURES]
        pictures = [_picture(held, index) for index in worst]
        yield render("error_gallery.html", heading=heading, count=len(wrong), pictures=pictures)


def _picture(held: HeldOut, index: int) -> dict[str, Any]:
    sample = held.data.examples[index].data
    pixels = sample.view.projection()
    return {
        "name": Path(sample.view.source).name,
        "score": held.scores[index],
        "shape": pixels.shape,
        "uri": picture_uri(grey_picture(pixels)),
        "outline": "" if sample.mask is None else outline_path(sample.mask),
        "mark": held.notes[index][0],
    }
