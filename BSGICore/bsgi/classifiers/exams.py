"""DCE exams as a classifier's input. A row stands for one lesion: the one that it gives, or else the index lesion."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from bsgi.core.flags import flag_cells
from bsgi.core.registry import MODALITIES
from bsgi.errors import InputError
from bsgi.features import FeatureSettings
from bsgi.features.catalogue import EXAM_PARTS, is_feature
from bsgi.tables import Row, Table
from bsgi.tables.cases import Case, cases_of
from bsgi.tables.cells import name_key

if TYPE_CHECKING:
    from bsgi.features.extraction import Features
    from bsgi.reading.dce.volumes import SeriesHeader

SECONDS_AN_EXAM = 5
# They do not depend on the scale of the signal, and count as features beside the radiomics.
KINETIC_FEATURES = (
    *("enhancement_post1_percent", "enhancement_late_percent", "signal_enhancement_ratio"),
    *("persistent_share", "plateau_share", "washout_share", "ftv_ml"),
)
_ROWS_TRIED = 20
_MOST_COLUMNS = 40  # a wider table holds features of its own, even if it also says where its exams are


def names_exams(table: Table) -> bool:
    if len(table.columns) > _MOST_COLUMNS or not (table.find("image") or table.find("post1")):
        return False
    return any(map(is_exam, cases_of(table.take(range(min(len(table), _ROWS_TRIED))), target=None)))


def is_exam(case: Case) -> bool:
    """One volume with a mask is measured alone, even if it has other phases beside it."""
    from bsgi.reading.dce.finding import exam_of_case
    from bsgi.reading.dce.volume_files import file_volumes, is_volume_file

    if (phase := case.path("post1")) and phase.exists():
        return True
    if not case.image or case.text("frame") or not (case.image.is_dir() or is_volume_file(case.image)):
        return False
    with suppress(InputError):
        if case.image.is_dir():
            return not case.mask or not exam_of_case(case).problem
        return len(file_volumes(case.image)) > bool(case.mask)
    return False


def needs_exam(features: Iterable[str]) -> bool:
    """Whether any of these features is of another phase than the early one."""
    return any(name.startswith(EXAM_PARTS) and is_feature(name) for name in features)


def exam_features(case: Case, settings: FeatureSettings) -> "tuple[Features, SeriesHeader]":
    """The lesion's radiomics and kinetics, as `analyze` gives them, and the header of its early phase."""
    return MODALITIES["mri"].measure_case(case, settings, KINETIC_FEATURES)


def exam_rows(case: Case, settings: FeatureSettings) -> list[Row]:
    """The cells that a row of a feature table gains."""
    features, header = exam_features(case, settings)
    told = {"scanner": header.scanner, "simulated_image": int(header.simulated)}
    unsaid = {
        name: value for name, value in told.items() if value and name_key(name) not in map(name_key, case.columns)
    }
    return [
        {
            "segment": case.text("segment"),
            "status": "ok",
            "reason": "",
            **unsaid,
            **flag_cells(features.flags),
            **features,
        }
    ]
