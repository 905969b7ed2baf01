"""What run_self_tests.py gives Slicer to run. Its arguments: a file to create if all tests pass, then module names."""

import sys
import unittest
from pathlib import Path

import slicer

from bsgi_slicer.jobs import packages

passed, *modules = (argument for argument in sys.argv[1:] if argument != "--install-packages")
if "--install-packages" in sys.argv:
    packages.install(packages.missing(with_torch=True))

result = unittest.TextTestRunner(sys.stdout, verbosity=2).run(unittest.defaultTestLoader.loadTestsFromNames(modules))
if result.wasSuccessful() and result.testsRun:
    Path(passed).touch()
slicer.util.exit(0 if Path(passed).exists() else 1)
