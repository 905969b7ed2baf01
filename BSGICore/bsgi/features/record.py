"""The settings in a feature table. They stand in a column, and so survive copying, sorting and pasting."""

import json
from pathlib import Path

from bsgi.errors import InputError
from bsgi.features.settings import FeatureSettings, differences
from bsgi.tables import Table, read_table

SETTINGS_COLUMN = "feature_settings"


def settings_cell(settings: FeatureSettings) -> str:
    return json.dumps(settings.to_record(), separators=(",", ":"))


def parse_settings_cell(text: str) -> FeatureSettings:
    try:
        record = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{text[:60]!r} is not a record of feature settings.") from None
    return FeatureSettings.from_record(record)


def read_settings(table: Table | Path) -> dict | None:
    """The record of how a table's features were made, or None if it does not say. Its rows must agree."""
    table = table if isinstance(table, Table) else read_table(table, expect=[SETTINGS_COLUMN])
    if table.find(SETTINGS_COLUMN) is None:
        return None
    cells, first = table.texts(SETTINGS_COLUMN), None
    for text in filter(None, dict.fromkeys(cells)):
        try:
            settings = parse_settings_cell(text)
            first = first or settings
            if changed := differences(first, settings):
                raise InputError(f"this row's features were not made as those above it ({changed}).")
        except InputError as error:
            raise table.error(cells.index(text), SETTINGS_COLUMN, str(error)) from error
    return first.to_record() if first else None
