"""An exam's part of the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from bsgi.mri.maps import KINETIC_COLOURS
from bsgi.reports.page import data_uri, render


def exam_section(result: Mapping[str, Any], out: Path) -> Markup:
    """From what `analyze_exam` returned and the pictures that it wrote under `out`."""
    pictures = {name: data_uri((out / path).read_bytes(), "image/png") for name, path in result["pictures"].items()}
    curves = [[0, *(row[f"enhancement_post{n}_percent"] or 0 for n in (1, 2))] for row in result["lesions"]]
    return Markup(render("mri_exam.html", **{**result, "pictures": pictures}, curves=curves, colours=KINETIC_COLOURS))
