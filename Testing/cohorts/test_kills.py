"""The real command, with its processes killed at random moments, here and on a Dask cluster on loopback."""

import json
import random
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import dask
import psutil
import pytest

import bsgi
from bsgi.cohorts import Workers, run_tasks
from bsgi.errors import BSGIError, InputError
from builders.cohort_studies import tables_of, write_cohort, written_at

PATIENTS = 13  # more files than are surveyed in one batch
PATIENCE_S = 300
IN_FLIGHT = 4  # studies that two workers may have written before the run had noted them
# Dask's processes serve health pages even without a dashboard, so those are kept on loopback too.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    files = write_cohort(folder, PATIENTS, camera="dilon")
    files[5].write_bytes(files[5].read_bytes()[:4000])
    return folder


@pytest.fixture(scope="module")
def undisturbed(images, tmp_path_factory):
    return tables_of(bsgi.analyze(images, tmp_path_factory.mktemp("undisturbed"), steps="features", jobs=1).out)


@contextmanager
def started(*arguments):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def analysis(images, out, *options):
    return started("bsgi", "analyze", images, "--out", out, *options)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def workers_of(run):
    found = []
    with suppress(psutil.NoSuchProcess):
        found = [child for child in psutil.Process(run.pid).children() if "LokyProcess" in str(child.cmdline())]
    return found


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_run_killed_again_and_again_ends_with_the_same_tables(images, undisturbed, tmp_path):
    chance, options = random.Random(0), ("--steps", "features", "--jobs", 2)
    for studies in (0, 2, 6, PATIENTS):
        kept = written_at(tmp_path)
        with analysis(images, tmp_path, *options) as run:
            wait_for(lambda least=studies: (tmp_path / ".journal").exists() and len(written_at(tmp_path)) >= least)
            time.sleep(chance.uniform(0, 0.05))
            workers = workers_of(run)
        wait_for(lambda workers=workers: all(map(has_ended, workers)))
        assert len(kept.items() - written_at(tmp_path).items()) <= IN_FLIGHT
    with analysis(images, tmp_path, *options) as run:
        assert run.wait(PATIENCE_S) == 1
    assert tables_of(tmp_path) == undisturbed
    assert not list(tmp_path.rglob(".part-*"))


def test_killed_workers_leave_the_tables_of_every_step_as_they_would_be(images, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    chance, killed = random.Random(1), 0
    with analysis(images, tmp_path / "calm", "--jobs", 1) as run:
        assert run.wait(PATIENCE_S) == 1
    with analysis(images, tmp_path / "out", "--jobs", 2) as run:
        wait_for(lambda: written_at(tmp_path / "out"))
        time.sleep(chance.uniform(0, 0.1))
        for worker in chance.sample(workers_of(run), 1):
            worker.kill()
            killed += 1
        assert run.wait(PATIENCE_S) == 1
    assert killed
    assert tables_of(tmp_path / "out") == tables_of(tmp_path / "calm")


@contextmanager
def scheduler(folder):
    file = folder / "scheduler.json"
    with started("dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file) as process:
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield json.loads(file.read_text())["address"], process


def worker(address, folder):
    return started("dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny", "--local-directory", folder)


def test_a_cluster_that_loses_a_worker_gives_the_same_tables(images, undisturbed, tmp_path):
    out = tmp_path / "out"
    with scheduler(tmp_path) as (address, _), worker(address, tmp_path) as doomed, worker(address, tmp_path):
        delay = random.Random(2).uniform(0, 0.05)

        def kill_one(update):
            if update.detail.get("finished") and doomed.poll() is None:
                time.sleep(delay)
                doomed.kill()

        bsgi.analyze(images, out, steps="features", scheduler=address, progress=kill_one)
        assert doomed.poll() is not None
        remote = run_tasks(lambda _: psutil.Process().cmdline(), [0], Workers(scheduler=address), stage="")
        assert "worker" in next(remote).value
        remote.close()
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr("bsgi.cohorts.cluster.VERSION", "0.0.0")
            with pytest.raises(InputError, match="must be the same"):
                list(run_tasks(abs, [1], Workers(scheduler=address), stage=""))
    assert tables_of(out) == undisturbed


def test_losing_the_scheduler_stops_the_run_and_says_so(tmp_path):
    with scheduler(tmp_path) as (address, process), dask.config.set({"distributed.comm.timeouts.connect": "5s"}):
        waits = []

        def kill_it(update):  # no worker ever comes, and the run still reports
            waits.append(update)
            if len(waits) == 3:
                process.kill()

        with pytest.raises(BSGIError, match="run again"):
            list(run_tasks(abs, [1], Workers(scheduler=address), stage="", progress=kill_it))


def test_an_address_where_no_scheduler_answers_is_named():
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            list(run_tasks(abs, [1], Workers(scheduler=address), stage=""))
