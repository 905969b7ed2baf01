"""Work for the tests of the job process, which imports this module."""

import os
import subprocess
import sys
import time

from bsgi.core.progress import Update


def count(steps, progress):
    for step in range(steps):
        progress(Update("Counting", step, steps, {"loss": step / steps}))
        yield f"part {step}"


def run_for_ever(tidied, progress):
    try:
        while True:
            progress(Update("Waiting", 0, 0))
            time.sleep(0.01)
    finally:
        tidied.touch()


def hang_with_a_child():
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    yield child.pid
    child.wait()


def die_after_printing(data):
    os.write(2, data)
    os._exit(3)
