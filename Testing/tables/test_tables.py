"""Tables as people save them, damaged ones, and our own read back."""

import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given, strategies as st

from bsgi.errors import InputError
from bsgi.tables import grids, read_table, stream_table, write_table
from bsgi.tables.cases import read_cases
from bsgi.tables.identity import PATIENT_COLUMNS

CLEAN = "patient,label,score\n007,1,0.25\nNA,0,1.5\nZoë,1,-3\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def save(content, name="table.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save


def meaning(path):
    table = read_table(path, expect=("patient", "label", "score"))
    return list(table.texts("patient")), table.labels("label").tolist(), table.numbers("score").tolist()


MEANING = (["007", "NA", "Zoë"], [1, 0, 1], [0.25, 1.5, -3])
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "titles": "Scores, March;;\n;;\nSite: A;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,\n\n"),
    "letter case and spaces": CLEAN.replace("patient,label", " PATIENT ,Label").replace(",", " , "),
    "totals": CLEAN + "Total,2,-1.25\n",
    "units": CLEAN.replace("score\n", "score\n,,mm\n"),
    "no units": CLEAN.replace("score\n", "score\n,,-\n"),
    "a dash for every unit": CLEAN.replace("score\n", "score\n-,-,-\n"),
    "full-width": CLEAN.replace("0.25", "\uff10\uff0e\uff12\uff15").replace("NA,0", "NA,\uff2e\uff4f"),
    "repeated header": CLEAN.replace("Zoë", "patient,label,score\nZoë"),
    "typography": CLEAN.replace("-3", "−3").replace("1.5", '"1,5"'),
    "percentages": CLEAN.replace("0.25", "25%").replace("1.5", "150 %").replace("-3", "-300%"),
    "Excel's plain CSV": SEMICOLONS.encode("cp1252"),
    "means": CLEAN + "Average,0.67,-0.42\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_means_the_same_however_it_was_saved(saved, form):
    assert meaning(saved(FORMS[form])) == MEANING


def test_a_workbook_with_a_cover_sheet_and_titles(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes", "on the study"])
    sheet = workbook.create_sheet("Data")
    for row in (
        ["Results"],
        [],
        ["Patient", "Label", "Score"],
        ["007", True, 0.25],
        ["NA", 0.0, "1,5"],
        ["Zoë", "pos", -3],
    ):
        sheet.append(row)
    workbook.save(tmp_path / "book.xlsx")
    assert meaning(tmp_path / "book.xlsx") == MEANING
    assert read_table(tmp_path / "book.xlsx", sheet="data").row_numbers == [4, 5, 6]
    with pytest.raises(InputError, match="Its sheets are Sheet, Data"):
        read_table(tmp_path / "book.xlsx", sheet="Scores")


def test_a_second_sheet_is_asked_about_or_named(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet("2024")):
        sheet.append(["patient", "label"])
        sheet.append(["a", 1])
    workbook.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="which sheet is meant, 'Sheet' or '2024'"):
        read_table(tmp_path / "book.xlsx", expect=["patient"])
    workbook.active["A1"] = "code"
    workbook.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx", expect=["patient"]).sheet == "2024"
    assert "'2024' was read, and not 'Sheet'" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "risk,label,score\nhigh,0,0.3\naverage,1,0.5\naverage,1,0.8\n",  # sums, but the word is in use
        "risk,label,score\nhigh,0,0.3\nlow,1,0.5\naverage,1,0.01\n",
        "surgery,label\npartial,0\nnone,0\ntotal,1\n",
    ],
)
def test_a_row_is_dropped_as_a_total_only_if_it_adds_up(saved, text):
    assert len(read_table(saved(text))) == 3


def test_a_data_frame_reads_as_its_file_would():
    frame = pandas.DataFrame({"patient": [7, None], "date": pandas.to_datetime(["2026-03-01", None]), "x": [0.5, 2]})
    expected = [{"patient": "7", "date": "2026-03-01", "x": "0.5"}, {"patient": "", "date": "", "x": "2"}]
    assert read_table(frame).rows() == read_table(frame.set_index("patient")).rows() == expected
    assert read_table(frame).checksum != read_table(frame[::-1]).checksum
    with pytest.raises(InputError, match="same name"):
        read_table(frame[["x", "x"]])


def test_a_point_in_a_workbook_typed_with_decimal_commas_is_ambiguous(tmp_path):
    write_table(tmp_path / "book.xlsx", [{"score": "0,25", "counts": "131.568", "area": 0.125}])
    table = read_table(tmp_path / "book.xlsx")
    assert (table.numbers("score")[0], table.numbers("area")[0]) == (0.25, 0.125)
    with pytest.raises(InputError, match=r"could be 131\.568 or 131568"):
        table.numbers("counts")


def test_the_duke_workbook_has_three_header_rows(shared_data):
    table = read_table(shared_data / "duke_tables" / "Clinical_and_Other_Features.xlsx")
    plain = read_table(shared_data / "duke_tables" / "labels.csv")
    assert plain.texts(plain.column(*PATIENT_COLUMNS)) == table.texts("patient_id") and table.row_numbers[0] == 4
    assert [table.labels(name).sum() for name in ("ER", "PR", "HER2")] == [686, 598, 163]
    with pytest.raises(InputError, match="could be 'Mammography Characteristics: Shape' or 'US features: Shape'"):
        table.column("shape")


def test_the_breast_workbook(shared_data):
    table = read_table(next((shared_data / "ultrasound" / "breast_usg").glob("*.xlsx")))
    assert (len(table), table.labels("Classification").sum(), table.texts("case id")[0]) == (256, 98, "1")
    assert set(table.texts("BI-RADS")) == {"1", "2", "3", "4a", "4b", "4c", "5"}
    assert np.isnan(table.numbers("age")).any() and table.numbers("pixel size")[0] == 0.0078125


@pytest.mark.parametrize(
    ("cells", "positive", "labels"),
    [
        ("1 0 1.0 NA", None, [1, 0, 1, -1]),
        ("POS neg Positive -", None, [1, 0, 1, -1]),
        ("+ - − ?", None, [1, 0, 0, -1]),
        ("Malignant benign normal", None, [1, 0, 0]),
        ("ER+ ER-", None, [1, 0]),
        ("Poor good POOR", "poor", [1, 0, 1]),
        ("1 2 2", "2", [0, 1, 1]),
        ("1 0", "0", [0, 1]),
    ],
)
def test_labels(saved, cells, positive, labels):
    assert (
        read_table(saved("id,y\n" + "".join(f"a,{cell}\n" for cell in cells.split()))).labels("y", positive).tolist()
        == labels
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "has no header"),
        ("patient,label,score\na,1,55%\nb,0,55\n", "row 3, column 'score': is '55' a percentage"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not a text table"),
        (CLEAN + '"open,1,2\n', "quotation mark"),
        (CLEAN + "a,1,0,5\n", "row 5 has 4 cells"),
        (CLEAN + "a,malignent,2\n", "table.csv, row 5, column 'label': unknown label 'malignent'"),
        (CLEAN + "a,1,inf\n", "row 5, column 'score': 'inf' is not a number"),
        (CLEAN + "a,1,1_0\n", "'1_0' is not a number"),
        ('patient,label,score\na,1,"1,234"\nb,0,5\n', "could be 1.234 or 1234"),
        (CLEAN.replace("label", "lable"), "no column 'label'. Did you mean 'lable'"),
        (CLEAN.replace("NA,0", "NA,1"), "rows 2 to 4, column 'label': no usable row is negative"),
        ("patient,label,score,Score\na,1,1,2\nb,0,1,2\n".replace("score", "SCORE"), "could be 'SCORE' or 'Score'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_refusal_names_the_place_and_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        meaning(saved(content))


def test_a_third_code_is_not_guessed_to_be_either_class(saved):
    table = read_table(saved("id,y\na,0\nb,1\nc,2\n"))
    with pytest.raises(InputError, match="unknown label '1'"):
        table.labels("y", "2")
    assert table.labels("y", "2", ["0", "1"]).tolist() == [0, 0, 1]


def test_missing_files_and_folders_are_refused(tmp_path):
    for path, message in ((tmp_path, "is a folder"), (tmp_path / "no.csv", "does not exist")):
        with pytest.raises(InputError, match=message):
            read_table(path)


def test_an_index_refuses_a_repeated_id(saved):
    with pytest.raises(InputError, match=r"other.csv, row 3, column 'patient': the ID 'na' is repeated from row 2"):
        read_table(saved("patient,x\nNA,1\nna,2\n", "other.csv")).index("patient")


@pytest.mark.parametrize(
    ("content", "rows"),
    [("image,pixel_mm\n,mm\na,2.5\nb,\n", 2), ("first,second\n-,-\n+,-\n+,+\n", 3), ("ER,age\n-,NA\n-,50\n+,61\n", 3)],
)
def test_units_above_a_gap_are_not_data_and_negative_labels_are(saved, content, rows):
    assert len(read_table(saved(content))) == rows


@pytest.mark.parametrize(
    ("limit", "name"), [("MAX_BYTES", "t.csv"), ("MAX_CELLS", "t.csv"), ("MAX_UNPACKED_BYTES", "t.xlsx")]
)
def test_size_limits(tmp_path, monkeypatch, limit, name):
    write_table(tmp_path / name, [{"a": 1, "b": 2}] * 20)
    monkeypatch.setattr(grids, limit, 30)
    with pytest.raises(InputError, match="the limit is 30"):
        read_table(tmp_path / name)


def test_a_stray_cell_in_a_sheets_far_corner_is_refused_before_loading(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(tmp_path / "corner.xlsx")
    with pytest.raises(InputError, match="column XFD and row 1048576"):
        read_table(tmp_path / "corner.xlsx")


@pytest.fixture(scope="module")
def samples(saved):
    path = saved("", "sample.xlsx")
    write_table(path, read_table(saved(CLEAN)).rows())
    return {"a.csv": CLEAN.encode(), "b.csv": SEMICOLONS.encode("utf-16"), "c.xlsx": path.read_bytes()}


def damaged(data, rng):
    changed = bytearray(data[: rng.integers(len(data))] if rng.random() < 0.3 else data)
    for _ in range(rng.integers(4) if changed else 0):
        changed[rng.integers(len(changed))] = (
            rng.choice(list(b'",;\n\t\x00\xff9<')) if rng.random() < 0.7 else rng.integers(256)
        )
    return bytes(changed)


@pytest.mark.parametrize("name", ["a.csv", "b.csv", "c.xlsx"])
def test_a_truncated_or_altered_file_is_read_or_refused_by_name(saved, samples, name):
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(400):
        try:
            found = meaning(saved(damaged(samples[name], rng), name))
            assert name != "c.xlsx" or found == MEANING  # its parts have checksums
        except InputError as error:
            assert name in str(error)
            refusals += 1
    assert 0 < refusals < 400


def test_a_workbook_whose_sheet_was_altered_is_read_or_refused(saved, samples):
    rng, source, read = np.random.default_rng(0), saved(samples["c.xlsx"], "source.xlsx"), 0
    for _ in range(150):
        with zipfile.ZipFile(source) as before, zipfile.ZipFile(source.with_name("altered.xlsx"), "w") as after:
            for part in before.namelist():
                after.writestr(part, damaged(before.read(part), rng) if "worksheets" in part else before.read(part))
        with suppress(InputError):
            read += len(read_table(source.with_name("altered.xlsx"))) > 0
    assert 0 < read < 150


TEXTS = st.text(st.sampled_from("=+-@'\",;|\t\n 07aé乳"), max_size=6).map(str.strip)


@given(
    st.lists(st.tuples(TEXTS, st.floats(allow_nan=False, allow_infinity=False)), min_size=1, max_size=5),
    st.sampled_from(["csv", "tsv"]),
)
def test_what_is_written_reads_back_unchanged(saved, cells, suffix):
    path = saved("", f"written.{suffix}")
    write_table(path, [{"id": text, "value": value} for text, value in cells])
    table = read_table(path)
    assert list(zip(table.texts("id"), table.numbers("value"), strict=True)) == cells


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    rows = [{"id": text, "n": -1.5} for text in ("007", "NA", "=1+1", "@sum(a1)", "'=x")]
    for name in ("t.csv", "t.xlsx"):
        write_table(tmp_path / name, rows)
        assert read_table(tmp_path / name).texts("id") == [row["id"] for row in rows]
    assert "\n'=1+1,-1.5\n" in (tmp_path / "t.csv").read_text()
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {"s"}
    with pytest.raises(InputError, match="are written as"):
        write_table(tmp_path / "t.xls", rows)


def test_a_failed_write_leaves_the_earlier_table(tmp_path):
    stream_table(tmp_path / "t.csv", iter([{"a": "é", "unlisted": 1}]), ["a", "b"])
    with pytest.raises(ZeroDivisionError):
        stream_table(tmp_path / "t.csv", ({"a": 1 / n} for n in (1, 0)), ["a"])
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == ["\ufeffa,b\né,\n"]


def test_cases(saved):
    path = saved("Image;Patient ID;Label;Side;View;Pixel mm\nscans\\a.dcm;P1;pos;left;cc;2,46\n;p1;;;;\n")
    first, second = read_cases(path)
    assert (first.image, first.label, first.side, first.identity.view, first.pixel_mm) == (
        path.parent / "scans" / "a.dcm",
        1,
        "L",
        "CC",
        2.46,
    )
    assert (second.image, second.patient, second.label, second.pixel_mm, second.row) == (None, "P1", None, None, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,label\n", "no cases"),
        ("patient,label,side\na,1,L\nb,0,up\n", "row 3, column 'side'"),
        ("patient,label,pixel_mm\na,1,1\nb,0,0\n", "row 3, column 'pixel_mm'"),
    ],
)
def test_cases_are_checked(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_cases(saved(text))


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#VALUE!", "#REF!"])
def test_a_spreadsheets_error_cell_is_no_value_in_a_text_file_too(saved, error):
    numbers = read_table(saved(f"patient,score\nA,{error}\nB,0.5\n", "scores.csv")).numbers("score")
    assert np.isnan(numbers[0]) and numbers[1] == 0.5
