from datetime import date

import pytest
from hypothesis import given, strategies as st

from bsgi.errors import InputError
from bsgi.tables import read_table, write_table
from bsgi.tables.dates import dates

SPELLINGS = ["%Y-%m-%d", "%Y%m%d", "%Y-%m-%dT%H:%M", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y"]


def read(folder, texts):
    write_table(folder / "dates.csv", [{"patient": "a", "date": text} for text in texts])
    return dates(read_table(folder / "dates.csv"), "date")


def test_a_spreadsheets_number_for_a_day_is_a_date(tmp_path):
    assert read(tmp_path, ["43921", "43921.5"]) == [date(2020, 3, 31)] * 2


@given(day=st.dates(date(1990, 1, 1), date(2050, 1, 1)), spelling=st.sampled_from(SPELLINGS))
def test_one_telling_cell_settles_the_whole_column(tmp_path_factory, day, spelling):
    days = [day, None, date(1999, 12, 31)]
    assert read(tmp_path_factory.mktemp("dates"), [each.strftime(spelling) if each else "" for each in days]) == days


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["05/05/2020", "03/04/2020"], "row 3.*could be 2020-04-03 or 2020-03-04"),
        (["25/04/2020", "04/25/2020"], "row 3.*same order"),
        (["2020-02-30"], "row 2.*not a date"),
        (["4392"], "not a date"),
    ],
)
def test_a_doubtful_or_impossible_date_is_refused(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, texts)
