"""The runner, on small functions of its own."""

import errno
import os
import subprocess
import sys
import textwrap
import time

import psutil
import pytest
from hypothesis import given, strategies as st

from bsgi.cohorts import Journal, Workers, input_checksum, run_file, run_tasks
from bsgi.errors import BSGIError, InputError, UnsuitableError


def moody():
    """A function made here, so that it travels to workers by value."""

    def work(task):
        errors = {"bad": InputError("bad file"), "odd": UnsuitableError("not a breast"), "bug": KeyError("x")}
        if task in errors:
            raise errors[task]
        if task == "crash":
            os._exit(9)
        return task * 2

    return work


def run(tasks, workers=None, **options):
    return list(run_tasks(moody(), tasks, workers, stage="Working", **options))


@pytest.mark.parametrize("jobs", [1, 2])
def test_every_task_ends_in_order_with_a_status_and_a_reason(jobs):
    updates = []
    outcomes = run([1, "bad", "odd", "bug", 5], Workers(jobs), progress=updates.append)
    assert [(outcome.value, outcome.status, outcome.reason) for outcome in outcomes] == [
        (2, "ok", ""),
        (None, "refused", "bad file"),
        (None, "unsuitable", "not a breast"),
        (None, "failed", "KeyError: 'x'"),
        (10, "ok", ""),
    ]
    assert (updates[0].done, updates[-1].done, updates[-1].total) == (0, 5, 5)
    with pytest.raises(BSGIError, match="bad file"):
        outcomes[1].result()


def test_a_task_that_kills_its_process_fails_alone():
    outcomes = run([1, 2, "crash", 4, 5, 6, 7], Workers(2))
    assert [outcome.value for outcome in outcomes] == [2, 4, None, 8, 10, 12, 14]
    assert outcomes[2].status == "failed"
    assert "died" in outcomes[2].reason


def test_a_stopped_worker_is_replaced_and_a_task_that_never_ends_fails_alone(tmp_path, monkeypatch):
    def work(task):
        if task == "stops once" and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            psutil.Process().suspend()
        time.sleep(600 if task == "hangs" else 0)
        return task

    monkeypatch.setattr("bsgi.cohorts.dispatch.LEAST_DEADLINE_S", 5)
    monkeypatch.setattr("bsgi.cohorts.dispatch._PATIENCE", 1)
    monkeypatch.setattr("bsgi.cohorts.dispatch._SECOND_TRY", 2)
    outcomes = list(run_tasks(work, ["stops once", "hangs", 1, 2, 3], Workers(2), stage=""))
    assert [outcome.value for outcome in outcomes] == ["stops once", None, 1, 2, 3]
    assert (outcomes[1].status, "did not finish in time" in outcomes[1].reason) == ("failed", True)


def test_workers_share_the_cores_out(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    tasks = run_tasks(lambda _: (os.getpid(), os.environ["OMP_NUM_THREADS"]), range(64), Workers(64), stage="")
    threads = dict(outcome.value for outcome in tasks)
    assert os.getpid() not in threads
    assert sum(map(int, threads.values())) <= os.cpu_count()


def test_processes_are_started_only_for_work_that_merits_them():
    assert Workers().processes(4, 0.05) == 1
    assert Workers().processes(10_000, 0.05) > 1
    assert Workers(6).processes(3, 0.05) == 3
    with pytest.raises(InputError, match="1 or more"):
        Workers(0)


def test_a_full_disk_stops_the_run():
    def write(task):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        list(run_tasks(write, [1, 2], stage=""))


def test_cancelling_ends_the_workers():
    def cancel(update):
        if update.done:
            raise KeyboardInterrupt

    def work(task):
        time.sleep(600 * task)

    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        list(run_tasks(work, [0, 1, 1], Workers(2), stage="", progress=cancel))
    workers = [child for child in set(psutil.Process().children()) - before if "LokyProcess" in str(child.cmdline())]
    assert not workers


@given(st.lists(st.integers(0, 9), max_size=12, unique=True), st.integers(0, 12))
def test_a_stopped_run_does_only_what_is_left(tmp_path_factory, tasks, stop_after):
    path = tmp_path_factory.mktemp("journal") / "journal"
    calls = []

    def work(task):
        calls.append(task)
        return (task, task / 3)

    for limit in (stop_after, len(tasks)):
        with Journal(path, {}) as journal:
            outcomes = run_tasks(work, tasks, stage="", journal=journal, keys=tasks)
            values = [outcome.value for _, outcome in zip(range(limit), outcomes, strict=False)]
    assert calls == tasks
    assert values == [[task, task / 3] for task in tasks]


def test_other_settings_and_failures_are_not_answered_from_the_journal(tmp_path):
    def values(function, settings):
        with Journal(tmp_path / "journal", settings) as journal:
            return [outcome.value for outcome in run_tasks(function, [0, 1], stage="", journal=journal, keys="ab")]

    assert values(lambda task: 1 / task, "first") == [None, 1]
    assert values(lambda task: 7, "first") == [7, 1]
    assert values(lambda task: 8, "second") == [8, 8]
    with Journal(tmp_path / "journal", {}) as journal, pytest.raises(ValueError, match="keys"):
        run([1], journal=journal)


def test_a_damaged_journal_is_named(tmp_path):
    (tmp_path / "journal").write_bytes(b"nonsense" * 100)
    with pytest.raises(BSGIError, match="Delete it"):
        Journal(tmp_path / "journal", {})


def test_checksum_sees_a_change_that_keeps_size_and_date(tmp_path):
    file = tmp_path / "image"
    file.write_bytes(b"one")
    dates, before = file.stat(), (input_checksum(file), input_checksum(tmp_path))
    file.write_bytes(b"two")
    os.utime(file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert input_checksum(file) != before[0]
    assert input_checksum(tmp_path) != before[1]
    assert input_checksum(tmp_path / "missing") == "FileNotFoundError"


def test_a_file_that_is_too_large_to_read_is_not_hashed(tmp_path, monkeypatch):
    monkeypatch.setattr("bsgi.cohorts.journal.MAX_FILE_BYTES", 10)
    (tmp_path / "film").write_bytes(bytes(11))
    assert input_checksum(tmp_path / "film") == "unreadable"


def script(tmp_path, text):
    """A user's script, with no `__main__` guard."""
    path = tmp_path / "script.py"
    path.write_text("import os, pathlib, time\nfrom bsgi.cohorts import *\n" + textwrap.dedent(text))
    return [sys.executable, path]


def test_a_task_that_killed_the_run_itself_is_isolated_the_next_time(tmp_path):
    command = script(
        tmp_path,
        """
        with Journal(pathlib.Path("journal"), {}) as journal:
            work = lambda task: task or os._exit(9)
            print(*[o.status for o in run_tasks(work, [1, 0, 2], stage="", journal=journal, keys="abc")])
        """,
    )
    first, second = (subprocess.run(command, cwd=tmp_path, capture_output=True, text=True) for _ in range(2))
    assert first.returncode == 9
    assert second.stdout.split() == ["ok", "failed", "ok"]


def test_workers_end_when_the_run_is_killed(tmp_path):
    command = script(
        tmp_path,
        """
        work = lambda task: (print(os.getpid(), flush=True), time.sleep(600))
        list(run_tasks(work, [1], Workers(2), stage=""))
        """,
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker = int(parent.stdout.readline())
        parent.kill()
        assert worker != parent.pid
        assert parent.communicate(timeout=120)[0] == b""  # the pipe closes only once the worker has gone


def write_result(out, settings, text="result"):
    with run_file(out, "predict", settings) as file_run:
        file_run.path.write_text(text)


def test_a_result_file_replaces_only_its_own_unedited_self(tmp_path):
    out = tmp_path / "scores.csv"
    write_result(out, {"model": "a"})
    write_result(out, {"model": "a"}, "again")
    with pytest.raises(InputError, match="different model"):
        write_result(out, {"model": "b"})
    out.write_text("edited")
    with pytest.raises(InputError, match="unedited"):
        write_result(out, {"model": "a"})
    assert out.read_text() == "edited"
    out.unlink()
    write_result(out, {"model": "b"}, "new")
    assert out.read_text() == "new"


def test_a_result_file_never_replaces_another_file(tmp_path):
    (tmp_path / "cases.csv").write_text("image")
    with pytest.raises(InputError, match="exists"):
        write_result(tmp_path / "cases.csv", {})
    assert [path.name for path in tmp_path.iterdir()] == ["cases.csv"]
