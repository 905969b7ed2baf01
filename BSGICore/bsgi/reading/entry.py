"""One input of a run: a view or a DCE exam, found but not yet read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bsgi.core.image import View
from bsgi.errors import InputError
from bsgi.reading.loading import read_view

if TYPE_CHECKING:
    from bsgi.reading.dce.exam import Exam
    from bsgi.tables.cases import Case


@dataclass(frozen=True)
class Entry:
    """What headers and the cases table say about an input. Text that is not known is blank."""

    source: str
    paths: tuple[Path, ...] = ()  # absolute
    modality: str = ""
    patient: str = ""
    study: str = ""
    side: str = ""
    view: str = ""
    problem: str = ""  # why it is refused, if that is already known
    corrections: Mapping[str, Any] = field(default_factory=dict)  # the table's arguments for `read_view`
    companions: tuple[tuple[Path, ...], ...] = ()  # the files of other two-head views of the study
    case: "Case | None" = None
    exam: "Exam | None" = None

    @property
    def kind(self) -> str:
        return "exam" if self.exam else "view"

    def read(self) -> View:
        if self.problem or self.exam:
            raise InputError(self.problem or f"{self.source} is an MRI exam, not a planar view.")
        view = read_view(*self.paths, **self.corrections, companions=self.companions)
        return replace(view, source=self.source, study=self.study)
