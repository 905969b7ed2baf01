"""The settings in a feature table. They stand in a column, and so survive copying, sorting and pasting."""

import json

from bsgi.errors import InputError
from bsgi.features.settings import FeatureSettings

SETTINGS_COLUMN = "feature_settings"


def settings_cell(settings: FeatureSettings) -> str:
    return json.dumps(settings.to_record(), separators=(",", ":"))


def parse_settings_cell(text: str) -> FeatureSettings:
    try:
        record = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{text[:60]!r} is not a record of feature settings.") from None
    return FeatureSettings.from_record(record)
