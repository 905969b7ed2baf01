"""Check that BSGI installs from wheels alone on each system and Python: `python tools/check_wheels.py [FOLDER]`.

It downloads every dependency for each, into FOLDER if that is given, and lists what a marker leaves out.
"""

import itertools
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
SYSTEMS = {
    ("win32", "AMD64"): ["win_amd64"],
    ("linux", "x86_64"): ["manylinux2014_x86_64", *(f"manylinux_2_{n}_x86_64" for n in range(17, 29))],
    ("darwin", "arm64"): ["macosx_14_0_arm64"],
    ("darwin", "x86_64"): ["macosx_14_0_x86_64"],
}


def main(folder: str) -> int:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    needed, failures = list(map(Requirement, project["dependencies"])), 0
    for python, ((system, machine), tags) in itertools.product(PYTHONS, SYSTEMS.items()):
        # pip would judge the markers by this computer.
        there = {"python_version": python, "sys_platform": system, "platform_machine": machine}
        left_out = [each for each in needed if each.marker and not each.marker.evaluate(there)]
        wanted = [f"{each.name}{each.specifier}" for each in needed if each not in left_out]
        options = ["--only-binary=:all:", f"--python-version={python}", *(f"--platform={tag}" for tag in tags)]
        failed = subprocess.call([sys.executable, "-m", "pip", "download", "-qq", "-d", folder, *options, *wanted])
        print(python, system, machine, "FAILS" if failed else "ok", *(f"-{each.name}" for each in left_out), flush=True)
        failures += bool(failed)
    return failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[1] if sys.argv[1:] else scratch))
