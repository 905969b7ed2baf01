from modules.conftest import host  # noqa: F401 - the same Slicer as the modules' own tests use
