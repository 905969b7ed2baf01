"""Run every module's self-tests in desktop Slicer: `python tools/run_self_tests.py PATH_OF_SLICER`.

They run on a copy that is laid out as an installed extension, made from the CMake lists alone. With `host` as the path,
the test host stands in for Slicer.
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
            *("--no-splash", "--testing", "--ignore-slicerrc", *["--no-main-window"] * options.no_main_window),
            *("--additional-module-paths", str(install(Path(prefix)))),
            *("--python-script", str(ROOT / "tools" / "self_tests_in_slicer.py"), str(passed), *options.modules),
            *["--install-packages"] * options.install_packages,
        ]
        status = subprocess.call(command, env=environment)
        return status or int(not passed.exists())  # a Slicer that never reaches the script may still exit with 0


if __name__ == "__main__":
    sys.exit(main())
