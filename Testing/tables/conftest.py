import pytest

from bsgi.tables import read_table
from bsgi.tables.joining import join


@pytest.fixture
def table(tmp_path):
    def read(text, name="cases.csv"):
        (tmp_path / name).write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return read_table(tmp_path / name)

    return read


@pytest.fixture
def joined(table):
    return lambda cases, sheet, *ids, **options: join(table(cases), table(sheet, "sheet.csv"), *ids, **options)
