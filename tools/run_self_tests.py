"""Run every module's self-tests in desktop Slicer: `python tools/run_self_tests.py PATH_OF_SLICER`.

They run on a copy that is laid out as an installed extension, made from the CMake lists alone. With `host` as the path,
the test host stands in for Slicer. A Python exception that Slicer only prints, as at shutdown, is a failure too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cmake_lists import ROOT, install, module_folders


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slicer", help="Slicer, Slicer.exe, Slicer.app, or `host`")
    parser.add_argument("modules", nargs="*", default=[folder.name for folder in module_folders()])
    parser.add_argument("--install-packages", action="store_true", help="first install what Slicer's Python lacks")
    parser.add_argument("--no-main-window", action="store_true")
    options = parser.parse_args()

    environment = dict(os.environ)
    if options.slicer == "host":
        program = [sys.executable, "-P", "-m", "slicer_host"]
        environment["PYTHONPATH"] = str(ROOT / "Testing")
    else:
        path = Path(options.slicer)
        program = [str(path / "Contents" / "MacOS" / "Slicer" if path.suffix == ".app" else path)]
    with tempfile.TemporaryDirectory(prefix="bsgi-installed-", ignore_cleanup_errors=True) as prefix:
        passed = Path(prefix) / "passed"
        command = [
            *program,
            *("--no-splash", "--testing", "--ignore-slicerrc"),
            *(["--no-main-window"] if options.no_main_window else []),
            *("--additional-module-paths", str(install(Path(prefix)))),
            *("--python-script", str(ROOT / "tools" / "self_tests_in_slicer.py"), str(passed), *options.modules),
            *(["--install-packages"] if options.install_packages else []),
        ]
        # A Slicer that never reaches the script may still exit with 0.
        return int(not (runs_cleanly(command, environment) and passed.exists()))


def runs_cleanly(command: list[str], environment: dict[str, str]) -> bool:
    """Pass the program's output on, and say whether it ended with status 0 and printed no traceback."""
    has_traceback = False
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as program:
        for line in program.stdout:
            sys.stdout.buffer.write(line)
            sys.stdout.flush()
            has_traceback |= b"Traceback (most recent call last)" in line
    return program.returncode == 0 and not has_traceback


if __name__ == "__main__":
    sys.exit(main())
