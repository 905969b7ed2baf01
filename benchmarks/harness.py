"""What every benchmark shares: the row that it reports and the ways to time a call or a command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("BSGI_TEST_DATA") or ROOT.parent / "shared" / "data")


@dataclass(frozen=True)
class Timing:
    feature: str
    interface: str  # Python, command or panel
    state: str  # cold or warm
    input: str  # its size, and whether it is simulated or real
    seconds: float
    peak_mb: float | None = None
    peer: str = ""
    peer_seconds: float | None = None
    note: str = ""


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm(call: Callable[[], object], repeats: int = 5) -> float:
    """Median seconds after one call that is not timed."""
    call()
    return statistics.median(once(call) for _ in range(repeats))


def cold_python(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of a new Python process (Linux). Exit status 1, some inputs not done, is accepted."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output)
        peak_kb = 0
        # The kernel's own high-water mark: `ru_maxrss` would include this process's size at the fork.
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak_kb = int(status.partition("VmHWM:")[2].partition("kB")[0] or peak_kb)
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        output.seek(0)
        printed = output.read().decode(errors="replace")
    if child.returncode not in (0, 1) or "Traceback" in printed:
        raise RuntimeError(f"{arguments} failed:\n{printed}")
    return seconds, peak_kb / 1024


def cold_command(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of `bsgi ARGUMENTS`."""
    return cold_python("-m", "bsgi", *arguments)
