"""Set BSGI up in `.venv`, then run its command or its tests. Needs only Python 3.11 or later.

python bootstrap.py demo --out demo-results    any arguments of the `bsgi` command
python bootstrap.py test                       the tests; further arguments go to pytest
python bootstrap.py docs                       the manual as a site, in build/site
"""

import ctypes.util
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TESTED_TORCH = "torch==2.13.0"
# What Qt and VTK need to draw without a screen, and the Debian package of each.
SYSTEM_LIBRARIES = {
    "OSMesa": "libosmesa6",
    "EGL": "libegl1",
    "GL": "libgl1",
    "xkbcommon": "libxkbcommon0",
    "dbus-1": "libdbus-1-3",
    "fontconfig": "libfontconfig1",
    "glib-2.0": "libglib2.0-0",
}
SYSTEM_PROGRAMS = {"dciodvfy": "dicom3tools", "chromium": "chromium"}  # they check the DICOM and pages that BSGI writes


def install(name: str, *requirements: str) -> bool:
    """Whether pip succeeded. Does nothing when `name` is installed already for this version of `pyproject.toml`."""
    stamp = ENVIRONMENT / f"installed-{name}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return True
    print(f"Installing {name} into {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *requirements]):
        print(f"pip could not install {name}; its reason is above. Is there a network?", file=sys.stderr)
        return False
    stamp.write_text(wanted)
    return True


def run_command(arguments: list[str]) -> int:
    sys.path.insert(0, str(ROOT / "BSGICore"))
    from bsgi.models.needs import command_need

    if not install("BSGI", "--editable", str(ROOT)):
        return 2
    if command_need(arguments) != "no":
        install("PyTorch", TESTED_TORCH)  # without it, the command goes on if it can, and else says so
    return subprocess.call([PYTHON, "-m", "bsgi", *arguments])


def build_site() -> int:
    """Any warning fails, such as a broken link or a name that is gone."""
    if not install("site-tools", "--editable", f"{ROOT}[docs]"):
        return 2
    options = ["--fail-on-warning", "--fresh-env", "--quiet", "--doctree-dir", "build/doctrees"]
    if not (status := subprocess.call([PYTHON, "-m", "sphinx", *options, "docs", "build/site"], cwd=ROOT)):
        print(f"Open {ROOT / 'build/site/index.html'}")
    return status


def install_system_libraries() -> None:
    missing = [package for library, package in SYSTEM_LIBRARIES.items() if not ctypes.util.find_library(library)]
    missing += [package for program, package in SYSTEM_PROGRAMS.items() if not shutil.which(program)]
    if not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit(f"The tests need these first: sudo apt-get install {' '.join(missing)}")
    apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600"]  # a new machine may still be updating itself
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--no-install-recommends", *missing, "fonts-dejavu-core"], check=True)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is what an older Python meets first
        sys.exit(f"BSGI needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    if arguments == ["docs"]:
        return build_site()
    if arguments[:1] != ["test"]:
        return run_command(arguments)
    if sys.platform == "linux":
        install_system_libraries()
    if not (install("PyTorch", TESTED_TORCH) and install("test-tools", "--editable", f"{ROOT}[test]")):
        return 2
    # Two test processes with one thread each use two cores better than one process with two.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pytest = [PYTHON, "-m", "pytest", "-q", "-n", "2", "--dist", "loadfile", *arguments[1:]]
    return subprocess.call(pytest, cwd=ROOT, env=os.environ | threads)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
