import subprocess
import sys

import pytest

from bsgi.core.files import read_json, whole_file
from bsgi.errors import InputError
from bsgi.runs import run_folder


def test_a_failed_write_keeps_the_old_file_and_leaves_no_scraps(tmp_path):
    (tmp_path / "table.csv").write_text("old")
    with pytest.raises(OSError, match="full"), whole_file(tmp_path / "table.csv") as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"table.csv": "old"}


def test_a_run_records_its_settings_and_can_be_repeated_but_not_replaced(tmp_path):
    for _ in range(2):
        with run_folder(tmp_path, "job", {"seed": 1, "steps": ("a", "b")}) as record:
            assert read_json(tmp_path / "run.json")["finished"] is False
            record["rows"] = 3
    saved = read_json(tmp_path / "run.json")
    assert (saved["finished"], saved["rows"], saved["settings"]["seed"]) == (True, 3, 1)
    assert "bsgi" in saved["versions"]
    with (
        pytest.raises(InputError, match="different seed"),
        run_folder(tmp_path, "job", {"seed": 2, "steps": ["a", "b"]}),
    ):
        pass
    assert read_json(tmp_path / "run.json") == saved


def test_two_runs_cannot_share_a_folder(tmp_path):
    with (
        run_folder(tmp_path, "job", {}),
        pytest.raises(InputError, match="another run"),
        run_folder(tmp_path, "job", {}),
    ):
        pass


@pytest.mark.parametrize(
    ("existing", "out", "message"),
    [("scan.dcm", "", "holds other files"), ("run.json", "", "not the record"), ("file", "file", "is a file")],
)
def test_what_is_not_ours_is_left_alone(tmp_path, existing, out, message):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(InputError, match=message), run_folder(tmp_path / out, "job", {}):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {existing: "mine"}


def test_the_import_and_the_help_load_nothing_heavy():
    script = (
        "import sys, bsgi.commands\n"
        "for words in [], ['train']: bsgi.commands.main([*words, '--help'], standalone_mode=False)\n"
        "print(sorted({'numpy', 'torch', 'pydicom', 'scipy', 'pandas', 'jinja2'} & set(sys.modules)))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "analyze" in printed
    assert printed.splitlines()[-1] == "[]"
