"""Rendering a report from a template. Every value is escaped unless it is `Markup`."""

import base64
import io
import math
import zlib
from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, Undefined
from markupsafe import Markup

from bsgi.core.files import whole_file
from bsgi.core.version import VERSION
from bsgi.runs import NOTICE

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image

UNKNOWN = "–"
_NOISY_SIDE = 128


def render(template: str, /, **values: Any) -> Markup:
    """A page, or a part of one that another template can include as it is.

    A template of another package is named by its path in `bsgi`, as in `mri/templates/exam.html`.
    """
    return Markup(_environment().get_template(template).render(values))


def write_page(path: Path, template: str, /, **values: Any) -> None:
    with whole_file(path) as scratch:  # a file's name may hold bytes that are not text
        _environment().get_template(template).stream(values).dump(str(scratch), "utf-8", errors="replace")


def data_uri(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def picture_uri(picture: "Image | np.ndarray") -> str:
    """A picture, or an array of 8-bit grey, RGB or RGBA values, as the `src` of an image."""
    from PIL import Image

    stream = io.BytesIO()
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    if image.mode == "L" and max(image.size) <= _NOISY_SIDE:
        image = image.convert("P")  # which spares PNG its search for a filter, of no use on counting noise
    image.save(stream, "PNG", compress_type=zlib.Z_RLE)
    return data_uri(stream.getvalue(), "image/png")


def number(value: Any, decimals: int | None = None) -> str:
    """A cell of a report: three significant digits unless `decimals` is given, and a dash for what is unknown."""
    if not _is_known(value):
        return UNKNOWN
    if not isinstance(value, float):  # asking the abstract classes takes longer than all the rest
        if isinstance(value, bool):
            return "yes" if value else "no"
        if not isinstance(value, Real):
            return str(value)
        if decimals is None and isinstance(value, Integral):
            decimals = 0
    if decimals is None and abs(float(value)) >= 999.5:
        decimals = 0
    return format(float(value), "z.3g" if decimals is None else f"z,.{decimals}f").replace("-", "−")


def signed(value: float) -> str:
    """A change, as a whole number."""
    return f"{'+' if round(value) > 0 else ''}{number(value, 0)}"


def percent(value: float | None, decimals: int = 1) -> str:
    return f"{number(100 * value, decimals)}%" if value is not None and _is_known(value) else UNKNOWN


def interval(bounds: Sequence[float] | None, decimals: int | None = 3, as_percent: bool = False) -> str:
    if not bounds or not all(map(_is_known, bounds)):
        return UNKNOWN
    low, high = (number(100 * bound if as_percent else bound, decimals) for bound in bounds)
    return f"{low}{' to ' if low.startswith('−') else '–'}{high}{'%' if as_percent else ''}"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and _is_known(value) and value < 0.001 else number(value, 3)


def p_statement(value: float | None) -> str:
    text = p_value(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def sentence(text: str) -> str:
    """A flag or a reason, with a capital and a full stop. A first word that is a name, such as `pixel_mm`, is kept."""
    first = text.partition(" ")[0].rstrip(":,").replace("-", "")
    text = text[0].upper() + text[1:] if first.isalpha() and first.islower() else text
    return text if text.endswith((".", "?")) or not text else f"{text}."


def _is_known(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return not (value is None or isinstance(value, Undefined) or (isinstance(value, Real) and not math.isfinite(value)))


@cache
def _environment() -> Environment:
    loader = FileSystemLoader([Path(__file__).parent / "templates", Path(__file__).parents[1]])
    # Each process compiles the templates anew, and optimising them costs more than it saves.
    environment = Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False, optimized=False
    )
    environment.filters |= {"number": number, "percent": percent, "interval": interval, "p_value": p_value}
    environment.filters |= {"sentence": sentence, "signed": signed}
    environment.globals |= {"notice": NOTICE, "version": VERSION}
    return environment
