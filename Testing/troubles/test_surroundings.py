"""Computers that trip up similar tools: no network, a broken torch, a damaged copy and a noisy child process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bsgi
from bsgi.analysis.demo import write_demo_study
from bsgi.errors import BSGIError

SHIPPED = Path(bsgi.__file__).parent / "models" / "shipped"
OFFLINE_COMMAND = """
import os, sys

def forbid_the_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("The network was used:", event, arguments, file=sys.stderr, flush=True)
        os._exit(9)  # an exception could be caught

sys.addaudithook(forbid_the_network)
from bsgi.commands import main
main()
"""


def run_offline(*arguments, **variables):
    command = [sys.executable, "-X", "utf8", "-c", OFFLINE_COMMAND, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, encoding="utf-8", check=False)


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(SHIPPED / "default", tmp_path / "Données 乳腺" / "model")


def test_the_demo_needs_no_network_to_use_a_models_folder(model, tmp_path):
    done = run_offline("demo", "--model", model, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "4 ok" in done.stdout


def test_a_torch_that_raises_on_import_is_explained_and_spoils_only_what_needs_it(tmp_path):
    (tmp_path / "torch.py").write_text("raise RuntimeError('libtorch is damaged')")
    image = write_demo_study(tmp_path / "study")[0]
    path = os.pathsep.join([str(tmp_path), str(SHIPPED.parents[2])])
    mapped = run_offline("analyze", image, "--model", "thesis", "--out", tmp_path / "mapped", PYTHONPATH=path)
    assert mapped.returncode == 2, mapped.stderr
    assert "libtorch is damaged" in mapped.stderr and "Traceback" not in mapped.stderr
    scored = run_offline("analyze", image, "--out", tmp_path / "out", PYTHONPATH=path)
    assert scored.returncode == 0, scored.stderr


def test_the_panel_scores_with_a_models_folder_and_rejects_a_truncated_copy(host, model):
    panel = host.open("BSGIDetect")
    panel.logic.load()
    panel.run.chooser.choose(model)
    assert len(panel.logic.run().breasts) == 2
    copy = shutil.copytree(model, model.with_name("copy"))
    os.truncate(copy / "weights.safetensors", 100_000)
    with pytest.raises(BSGIError, match="checksum"):
        panel.run.chooser.choose(copy)
        panel.logic.run()


def test_a_job_that_prints_a_byte_that_is_no_text_still_completes(host):
    from bsgi_slicer.jobs.runner import start_job

    assert [start_job("os:write", stream, b"\x8a\n").wait() for stream in (1, 2)] == [2, 2]
    assert start_job("os.path:basename", "Données 乳腺").wait() == "Données 乳腺"
