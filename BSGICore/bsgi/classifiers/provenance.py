"""What kind of table a classifier is given, and how the features in it were made."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from bsgi.classifiers.changes import changes_by_lesion
from bsgi.classifiers.exams import names_exams
from bsgi.core.image import Image
from bsgi.errors import InputError
from bsgi.features import FeatureSettings, is_feature, preset_for, slicer_radiomics
from bsgi.features.settings import SETTINGS_COLUMN, differences, parse_settings_cell
from bsgi.reading.modality import known_modality
from bsgi.tables import Table

NOT_MEASURED = ("refused", "unsuitable", "failed")  # as the status of a row
# What a feature that divides by zero is saved as. It counts as missing.
UNDEFINED = frozenset(["inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity"])
# Where PyRadiomics' own command writes its settings.
_DIAGNOSTICS = ("diagnostics_Configuration_Settings", "diagnostics_Configuration_EnabledImageTypes")


def names_images(table: Table) -> bool:
    """Whether the features have still to be measured."""
    measured = table.find(SETTINGS_COLUMN) or sum(map(is_feature, table.columns)) > 2
    return not measured and (bool(table.find("image") and table.find("mask")) or names_exams(table))


def usual_preset(image: Image, is_picture: bool) -> str:
    """By the modality that the file states or its pixels show. A volume or plane of numbers in doubt is MRI or BSGI."""
    if preset := preset_for(modality := known_modality(image)):
        return preset
    if modality:
        raise InputError(f"{image.source} has the modality {modality}, for which you need to choose a preset.")
    if is_picture:
        raise InputError(
            f"{image.source} does not say whether it is a sonogram or a gamma image, and its pixels leave that in "
            "doubt. Choose a preset or a recipe, or give the table a `modality` column."
        )
    if image.pixels.ndim == 3:
        return "mri" if image.geometry.spacing_mm else "ibsi"
    return "bsgi"


def one_row_per_lesion(table: Table) -> Table:
    """SlicerRadiomics' table with one row for each region, whose segmentation names the patient.

    `response.csv` gets one row for each lesion. Other tables stay as they are.
    """
    if not slicer_radiomics.is_slicer_table(table):
        return changes_by_lesion(table)
    rows = slicer_radiomics.regions_of(table).feature_rows()
    regions = [row["segment"].partition("_segment_") for row in rows]
    cells = {name: [str(row[name]) for row in rows] for name in rows[0]}
    cells = {"patient": [patient for patient, _, _ in regions]} | cells | {"segment": [each for *_, each in regions]}
    headings = {name: name for name in cells}
    return replace(table, cells=cells, row_numbers=range(1, len(rows) + 1), headings=headings, delimiter="")


def row_settings(cells: Mapping[str, str]) -> FeatureSettings | None:
    """How one row's features were made, or None if it does not say."""
    if text := cells.get(SETTINGS_COLUMN):
        return _our_settings(text)
    if all(map(cells.get, _DIAGNOSTICS)):
        return _pyradiomics_settings(tuple(cells[name] for name in _DIAGNOSTICS), tuple(cells))
    return None


def table_settings(table: Table) -> FeatureSettings | None:
    """How a table's features were made. Rows that were made in different ways are refused."""
    stated = [name for name in (SETTINGS_COLUMN, *_DIAGNOSTICS) if name in table.cells]
    blank, first = dict.fromkeys(table.cells, ""), None
    rows = list(zip(*(table.cells[name] for name in stated), strict=True))
    for texts in dict.fromkeys(rows):
        try:
            settings = row_settings(blank | dict(zip(stated, texts, strict=True)))
            first = first or settings
            if first and settings and (changed := differences(first, settings)):
                raise InputError(f"this row's features were not made as those above it ({changed}).")
        except InputError as error:
            raise table.error(rows.index(texts), stated[0], str(error)) from error
    return first


_our_settings = lru_cache(maxsize=8)(parse_settings_cell)


@lru_cache(maxsize=8)
def _pyradiomics_settings(texts: tuple[str, ...], columns: tuple[str, ...]) -> FeatureSettings | None:
    cells = dict(zip(_DIAGNOSTICS, texts, strict=True)) | dict.fromkeys(filter(is_feature, columns), "0")
    keys = slicer_radiomics.KEY_COLUMNS
    rows = [
        dict(zip(keys, name.split("_", 2), strict=True)) | {"row": text}
        for name, text in cells.items()
        if name.count("_") > 1
    ]
    with suppress(InputError):  # diagnostics that cannot be read leave the settings unknown
        return slicer_radiomics.parse_table(rows).settings
    return None
