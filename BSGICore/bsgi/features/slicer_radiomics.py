"""SlicerRadiomics' table, which has a row a feature and a column a region, and the settings for its extractor."""

import ast
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bsgi.errors import InputError
from bsgi.features.catalogue import ORIGINAL, split_image
from bsgi.features.parameter_file import (
    CLASSES,
    UnsupportedSettingError,
    from_parameters,
    load_parameters,
    to_parameters,
)
from bsgi.features.presets import PRESETS, Preset, preset_settings
from bsgi.features.settings import SETTINGS_COLUMN, FeatureSettings, parse_settings_cell, settings_cell
from bsgi.tables import Table, write_table

EXTRACTOR = "slicerradiomics"
KEY_COLUMNS = ("Image type", "Feature Class", "Feature Name")
_DIAGNOSTICS = "diagnostics"
_OUR_SETTINGS = (_DIAGNOSTICS, "BSGI", "Settings")
_THEIR_SETTINGS = (_DIAGNOSTICS, "Configuration", "Settings")
_THEIR_IMAGE_TYPES = (_DIAGNOSTICS, "Configuration", "EnabledImageTypes")


@dataclass(frozen=True)
class RegionTable:
    regions: dict[str, dict[str, float]]
    settings: FeatureSettings | None  # None if the table does not say

    def feature_rows(self) -> list[dict[str, Any]]:
        """A row a region, as `bsgi features` writes them."""
        cell = settings_cell(self.settings) if self.settings else ""
        return [{"segment": name, SETTINGS_COLUMN: cell, **features} for name, features in self.regions.items()]


def slicer_settings(preset: Preset) -> FeatureSettings:
    """Settings for features that SlicerRadiomics is to make. A parameter file may then ask for what we lack."""
    if isinstance(preset, FeatureSettings) or preset in PRESETS or not Path(preset).is_file():
        settings = replace(preset_settings(preset), extractor=EXTRACTOR)
        parameters(settings)  # refuses what PyRadiomics cannot follow
        return settings
    return _settings_of(load_parameters(Path(preset)), str(preset))


def parameters(settings: FeatureSettings) -> dict[str, Any]:
    """What to save as JSON for `SlicerRadiomicsLogic.runCLIWithParameterFile`."""
    sections = json.loads(settings.foreign_parameters) if settings.foreign_parameters else to_parameters(settings)
    # Slicer crops a segment's label map, which therefore has to be put back on the image's grid.
    return sections | {"setting": (sections.get("setting") or {}) | {"correctMask": True}}


def _settings_of(sections: Any, source: str) -> FeatureSettings:
    try:
        return replace(from_parameters(sections, source), extractor=EXTRACTOR)
    except UnsupportedSettingError:
        whole = json.dumps(sections, sort_keys=True, default=str)
        return replace(PRESETS["pyradiomics"], extractor=EXTRACTOR, foreign_parameters=whole)


def table_rows(
    regions: Mapping[str, Mapping[str, float]], settings: FeatureSettings | None = None
) -> list[dict[str, Any]]:
    """The features of each named region in SlicerRadiomics' layout, after a row for the settings."""
    if taken := [name for name in regions if name in KEY_COLUMNS or not name.strip()]:
        raise InputError(f"A region cannot be called {taken[0]!r} in SlicerRadiomics' table. Rename it.")
    cells: dict[tuple[str, ...], dict[str, Any]] = {}
    if settings:
        cells[_OUR_SETTINGS] = dict.fromkeys(regions, settings_cell(settings))
    for name in dict.fromkeys(name for features in regions.values() for name in features):
        image, rest = split_image(name)
        family, _, feature = rest.partition("_")
        cells[image, family, feature] = {region: features.get(name, math.nan) for region, features in regions.items()}
    return [dict(zip(KEY_COLUMNS, key, strict=True)) | values for key, values in cells.items()]


def write_slicer_table(
    path: Path, regions: Mapping[str, Mapping[str, float]], settings: FeatureSettings | None = None
) -> None:
    write_table(path, table_rows(regions, settings), KEY_COLUMNS)


def is_slicer_table(table: Table) -> bool:
    return all(table.matches(name) for name in KEY_COLUMNS)


def parse_table(rows: Sequence[Mapping[str, Any]], source: str = "SlicerRadiomics' table") -> RegionTable:
    """As `regions_of`, for the rows of a table node."""
    cells = {name: [str(row.get(name, "")) for row in rows] for name in (rows[0] if rows else ())}
    return regions_of(Table(Path(source), cells, range(2, len(rows) + 2), {name: name for name in cells}))


def regions_of(table: Table) -> RegionTable:
    key_columns = [table.column(name) for name in KEY_COLUMNS]
    for column in key_columns:
        if "" in table.texts(column):
            raise table.error(table.texts(column).index(""), column, "the cell is empty, so the row names no feature.")
    table.index(*key_columns)  # refuses a feature that is there twice
    keys = list(zip(*map(table.texts, key_columns), strict=True))
    wanted = [row for row, key in enumerate(keys) if key[0] != _DIAGNOSTICS]
    columns = [column for column in table.columns if column not in key_columns]
    if not (wanted and columns):
        raise InputError(f"{table.source} holds no features: it needs a row a feature and a column a region.")
    values = table.take(wanted)
    settings = _recorded_settings(table, keys, columns)
    prefix = f"{ORIGINAL}_" if settings and not settings.like_pyradiomics else ""
    names = ["_".join(keys[row]).removeprefix(prefix) for row in wanted]
    regions = {column: dict(zip(names, values.numbers(column).tolist(), strict=True)) for column in columns}
    return RegionTable(regions, settings)


def _recorded_settings(table: Table, keys: list[tuple[str, ...]], columns: list[str]) -> FeatureSettings | None:
    first = None
    for column in columns:
        cells = dict(zip(keys, table.texts(column), strict=True))
        try:
            settings = _region_settings(cells)
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{table.source}, column {column!r}: its settings cannot be read ({error}).") from error
        first = first or settings
        if settings and settings != first:
            raise InputError(f"{table.source}, column {column!r}: its settings differ from the first region's.")
    return first


def _region_settings(cells: dict[tuple[str, ...], str]) -> FeatureSettings | None:
    if cells.get(_OUR_SETTINGS):
        return parse_settings_cell(cells[_OUR_SETTINGS])
    if not (cells.get(_THEIR_SETTINGS) and cells.get(_THEIR_IMAGE_TYPES)):
        return None
    setting, image_types = (ast.literal_eval(cells[key]) for key in (_THEIR_SETTINGS, _THEIR_IMAGE_TYPES))
    setting.pop("label", None)  # it is the region's own
    found: dict[str, set[str]] = {}
    for image, kind, name in cells:
        if image != _DIAGNOSTICS:
            found.setdefault(kind, set()).add(name)
    classes = {kind: None if names == set(CLASSES.get(kind, ())) else sorted(names) for kind, names in found.items()}
    return _settings_of({"setting": setting, "imageType": image_types, "featureClass": classes}, "the diagnostics")
