"""What run_self_tests.py gives Slicer to run. Its arguments: a file to create if all tests pass, then module names."""

import sys
import traceback
import unittest
from pathlib import Path

import slicer

from bsgi_slicer.jobs import packages

passed, *modules = (argument for argument in sys.argv[1:] if argument != "--install-packages")
if "--install-packages" in sys.argv:
    packages.install(packages.missing())

unhandled = []  # PythonQt and VTK hand the exceptions of slots and observers to this hook, and carry on
sys.excepthook = lambda *error: (unhandled.append(error), traceback.print_exception(*error))
result = unittest.TextTestRunner(verbosity=2).run(unittest.defaultTestLoader.loadTestsFromNames(modules))
if result.wasSuccessful() and result.testsRun and not unhandled:
    Path(passed).touch()
slicer.util.exit(0 if Path(passed).exists() else 1)
