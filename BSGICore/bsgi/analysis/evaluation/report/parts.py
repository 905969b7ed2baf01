"""One part of the report, before its figures are saved and its methods gathered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bsgi.reports.figures import Chart
from bsgi.reports.sections import Listing


@dataclass(frozen=True)
class Part:
    heading: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Listing] = ()
    charts: Mapping[str, Chart] = field(default_factory=dict)  # by the name of the file
    methods: Sequence[str] = ()
