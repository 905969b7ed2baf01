"""The `bsgi` command for someone who has only Slicer, which then exits with the command's status.

Slicer --no-splash --no-main-window --python-script headless.py [--install-packages] analyze STUDY --out RESULTS
"""

import subprocess
import sys
import traceback
from pathlib import Path

import slicer

INSTALL = "--install-packages"


def run(arguments: list[str]) -> int:
    from bsgi.errors import BSGIError
    from bsgi.models import command_need
    from bsgi_slicer.jobs import packages
    from bsgi_slicer.jobs.python import python_command

    words = [word for word in arguments if word != INSTALL]
    with_torch = command_need(words) == "yes"
    try:
        if INSTALL in arguments:
            packages.install(packages.missing(with_torch))
        packages.require(with_torch)
        command, environment = python_command("bsgi")
    except BSGIError as error:
        hint = f" Or add {INSTALL}." if isinstance(error, packages.MissingPackages) else ""
        print(f"Error: {error}{hint}", file=sys.stderr)
        return 2
    if INSTALL in arguments and not words:
        return 0
    return subprocess.call([*command, *words], env=environment, stdin=subprocess.DEVNULL)


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1]))  # for a checkout that Slicer has not been told about
    try:
        status = run(sys.argv[1:])
    except Exception:  # noqa: BLE001 - after an uncaught error Slicer would wait for ever
        traceback.print_exc()
        status = 2
    slicer.util.exit(status)
