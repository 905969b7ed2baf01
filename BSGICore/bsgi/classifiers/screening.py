"""Which columns of a table may be features. Identifiers, labels and their copies may not."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from bsgi.features import is_feature, size_feature
from bsgi.tables.cells import name_key

MAX_CODES = 6
MIN_FILLED = 0.5
_MOST = 0.8  # of a column's values; a postcode may have lost its leading zero
LABEL_COPY_R2 = 0.9  # class means six standard deviations apart, which no measurement achieves

_WORD = re.compile(r"her[ _-]?2|ki[ _-]?67|bi[ _-]?rads|pgr|(?-i:[A-Z]+(?![a-z])|[A-Z]?[a-z]+)|[0-9]+", re.IGNORECASE)
_FAMILIES = {"glcm", "glrlm", "glszm", "gldm", "gldzm", "ngtdm", "ngldm", "firstorder", "haralick"}
_BOOKKEEPING = {
    *("patient", "subject", "case", "study", "series", "lesion", "segment", "record", "sample", "key", "name"),
    *("index", "idx", "row", "level0", "order", "rank", "fold", "split", "batch", "site", "centre", "center"),
    *("image", "mask", "source", "side", "view", "frame", "pixelmm", "status", "reason", "flags", "score", "category"),
    "flagcodes",
}
_ID_WORDS = {"diagnostics", "unnamed", "uid", "mrn", "accession"}
_PERSONAL_WORDS = {
    *(
        "date",
        "year",
        "timestamp",
        "dob",
        "yob",
        "born",
        "bday",
        "dod",
        "datum",
        "fecha",
        "zip",
        "plz",
        "cep",
        "pincode",
        "address",
        "street",
        "city",
    ),
    *("latitude", "longitude", "phone", "email", "ssn", "nhs", "name", "surname", "initials"),
}
_PERSONAL_PARTS = re.compile(
    r"birth(?!s)|geburt|naissance|nacimiento|nascita|^date|date$|datum|zipcode|post(?:al|code)"
)
_ID_ENDINGS = {"id", "no", "nr", "num", "number", "code"}
_LABEL_WORDS = {
    *("er", "pr", "pgr", "her2", "erbb", "ki67", "estrogen", "oestrogen", "progesterone", "receptor", "allred"),
    *("subtype", "luminal", "tnbc", "oncotype", "birads", "grade", "stage", "histology", "pathology", "diagnosis"),
    *("malignant", "malignancy", "benign", "outcome", "pcr", "recurrence", "survival", "therapy", "prediction"),
}
_SIZE_WORDS = ("volume", "vol", "area", "size", "diameter", "voxels")
_LABEL_ENDINGS = {"label", "target", "class", "truth"}


def words(name: str) -> list[str]:
    """`ERpercent`, `erPercent` and `ER (%)` are told from `SER` and `Energy`."""
    spaced = re.sub(r"^(ER|PR)(?=percent|pct|status|score|pos|neg)", r"\1 ", name)
    return [name_key(word).replace("-", "") for word in _WORD.findall(spaced)]


def is_radiomic(name: str) -> bool:
    return is_feature(name) or bool(_FAMILIES.intersection(words(name)))


def is_personal(name: str) -> bool:
    """Whether a heading is that of a date, a place or a name."""
    return bool(_PERSONAL_WORDS.intersection(words(name)) or _PERSONAL_PARTS.search(name_key(name)))


def objection_to_name(name: str, targets: Collection[str]) -> str:
    """Why a column of this name is no feature; blank if it may be one."""
    if is_radiomic(name):
        return ""
    if is_personal(name):
        return "named like a date, a postcode or another personal detail"
    parts = words(name) or [""]
    if name_key(name) in _BOOKKEEPING or _ID_WORDS.intersection(parts) or parts[-1] in _ID_ENDINGS:
        return "named like an ID or a note, not a measurement"
    after_a_target = any(parts[: len(start)] == start for start in map(words, targets) if start)
    return "named like a label" if names_a_label(name) or after_a_target else ""


def names_a_label(name: str) -> bool:
    parts = words(name)
    return bool(_LABEL_WORDS.intersection(parts) or _LABEL_ENDINGS.intersection(parts[-1:]))


def names_malignancy(name: str) -> bool:
    return bool(
        {"label", "pathology", "diagnosis", "classification", "class", "malignant", "malignancy"} & {*words(name)}
    )


def size_column(names: list[str]) -> str | None:
    """The feature that holds a lesion's size: the extractor's own, or else the most plainly named."""
    named = (name for size in _SIZE_WORDS for name in sorted(names, key=len) if size in words(name))
    return size_feature(names) or next((name for name in named if not is_radiomic(name)), None)


def objection_to_values(name: str, values: np.ndarray, patients: np.ndarray) -> str:
    """Why a column with these values is no feature; blank if it may be one."""
    filled = np.isfinite(values)
    if filled.mean() < MIN_FILLED:
        return "empty in most rows"
    distinct = np.unique(values[filled])
    if len(distinct) == 1:
        return "constant"
    if is_radiomic(name):
        return ""
    whole = bool((distinct % 1 == 0).all())
    if len(distinct) == 2 or (whole and len(distinct) <= MAX_CODES):
        return "holds a few codes, as a label does"
    if whole and _numbers_the_cases(values[filled], distinct, len(np.unique(patients[filled]))):
        return "numbers the rows or the patients"
    if _like_dates_or_postcodes(values[filled], whole):
        return "holds numbers like dates or postcodes"
    return ""


def _like_dates_or_postcodes(values: np.ndarray, whole: bool) -> bool:
    """Years; dates as 19790102, as a spreadsheet's day number or in seconds; and codes of five digits or more."""
    if np.mean((values >= 1900) & (values <= 2100)) > _MOST:
        return True
    lengths = np.bincount(np.log10(np.abs(values).clip(min=1)).astype(int) + 1)
    return whole and bool(lengths[5:].max(initial=0) > _MOST * len(values) or np.median(np.abs(values)) >= 1e6)


def _numbers_the_cases(values: np.ndarray, distinct: np.ndarray, patients: int) -> bool:
    """Whole numbers that never repeat, though they are in order, densely packed or all of one length."""
    if len(distinct) < 10 or len(distinct) not in (len(values), patients):
        return False
    steps = np.diff(values)
    in_order = (steps >= 0).all() or (steps <= 0).all()
    one_length = distinct[0] >= 10_000 and len(str(int(distinct[0]))) == len(str(int(distinct[-1])))
    return bool(in_order or np.median(np.diff(distinct)) <= 2 or one_length)


def label_copies(x: np.ndarray, labels: np.ndarray, label_name: str, measured: ArrayLike = False) -> dict[int, str]:
    """The columns that give `labels` away, by their values or by where they are empty, each with the reason.

    The values of `measured` columns are known to come from the images, however well they agree with the labels.
    """
    x, labels = x[labels >= 0], labels[labels >= 0]
    filled = np.isfinite(x)
    by_gaps = _explained((~filled).astype(float), labels)
    by_values = _explained(x, labels)
    # With few rows, one of many columns can match by chance.
    enough = filled.sum(axis=0) >= 12
    reasons = dict.fromkeys(
        np.flatnonzero((by_gaps > 0.1) & (by_gaps * len(x) > 20)).tolist(), f"its empty cells follow {label_name}"
    )
    copies = np.flatnonzero((by_values > LABEL_COPY_R2) & enough & np.logical_not(measured)).tolist()
    return reasons | dict.fromkeys(copies, f"nearly a copy of {label_name}")


def _explained(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each column's squared correlation with the labels, over its filled rows."""
    filled = np.isfinite(x)
    count = filled.sum(axis=0).clip(min=1)
    x = np.where(filled, x - np.where(filled, x, 0).sum(axis=0) / count, 0)
    y = np.where(filled, labels[:, None] - labels.astype(float) @ filled / count, 0)
    variances = (x * x).sum(axis=0) * (y * y).sum(axis=0)
    return np.divide((x * y).sum(axis=0) ** 2, variances, out=np.zeros(x.shape[1]), where=variances > 0)
