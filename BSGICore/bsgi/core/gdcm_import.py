"""Keep a folder named `dl` from breaking python-gdcm, and with it pydicom."""

import sys
from importlib import import_module
from importlib.util import find_spec

_OLD_MODULES = ("dl", "DLFCN")  # of Python 2; gdcm takes anything of these names for them


def import_gdcm_safely() -> None:
    """pydicom imports gdcm by itself. So where such a name is taken, gdcm is imported first, with the name hidden."""
    if "gdcm" in sys.modules or not any(name in sys.modules or find_spec(name) for name in _OLD_MODULES):
        return
    hidden = {name: sys.modules[name] for name in _OLD_MODULES if name in sys.modules}
    sys.modules.update(dict.fromkeys(_OLD_MODULES))  # type: ignore[arg-type]
    try:
        if find_spec("gdcm"):
            import_module("gdcm")
    finally:
        for name in _OLD_MODULES:
            del sys.modules[name]
        sys.modules.update(hidden)
