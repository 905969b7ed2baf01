"""Each module's self-tests: the same classes that desktop Slicer runs."""

import ast
import unittest
from importlib import import_module

import pytest

from slicer_host.host import MODULE_FOLDERS


def self_tests():
    """(module, class, method) of each test, read from the source so that collecting them starts no Slicer."""
    for folder in MODULE_FOLDERS:
        sources = [path.read_text(encoding="utf-8") for path in sorted(folder.rglob("*.py"))]
        statements = [each for source in sources if "def test" in source for each in ast.parse(source).body]
        for cls in (each for each in statements if isinstance(each, ast.ClassDef) and each.name.endswith("Test")):
            methods = [each.name for each in cls.body if isinstance(each, ast.FunctionDef)]
            yield from ((folder.name, cls.name, method) for method in methods if method.startswith("test"))


SELF_TESTS = list(self_tests())


@pytest.mark.parametrize(("module", "cls", "method"), SELF_TESTS, ids=[".".join(test[1:]) for test in SELF_TESTS])
def test_self_test(host, module, cls, method):
    case = getattr(import_module(module), cls)(method)
    case.setUp()
    try:
        getattr(case, method)()
    finally:
        case.tearDown()


@pytest.mark.parametrize("folder", MODULE_FOLDERS, ids=lambda folder: folder.name.lower().removeprefix("bsgi"))
def test_desktop_slicer_would_run_the_same_tests(host, folder):
    suites = unittest.defaultTestLoader.loadTestsFromModule(import_module(folder.name))
    cases = [case for suite in suites for case in suite if case._testMethodName != "runTest"]
    found = {(folder.name, type(case).__name__, case._testMethodName) for case in cases}
    assert found == {test for test in SELF_TESTS if test[0] == folder.name}
    for case in cases:  # Slicer's Test button calls whatever has "test" in its name
        assert all(name.startswith("test") for name in dir(case) if "test" in name and callable(getattr(case, name)))
