"""The host with the desktop application's command line: `python -m slicer_host --no-main-window --python-script X`.

Like Slicer, it has only the packages that Slicer bundles. The job process is not limited in that way.
"""

import argparse
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from slicer_host.host import MODULE_FOLDERS, Host

BUNDLED = {
    *("numpy", "scipy", "pydicom", "PIL", "SimpleITK", "highdicom", "jpeg_ls", "_CharLS", "packaging"),
    *(
        "typing_extensions",
        "charset_normalizer",
        "vtk",
        "vtkmodules",
        "slicer",
        "slicer_core",
        "PySide6",
        "shiboken6",
        "shibokensupport",
        "PyQt5",
    ),
}


class BundledOnly(PathFinder):
    """Python's own finder, blind to installed packages that Slicer does not bundle."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target)
        installed = spec and "site-packages" in str(spec.origin or spec.submodule_search_locations)
        return None if installed and name.partition(".")[0] not in BUNDLED else spec


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    for switch in ("--no-splash", "--no-main-window", "--testing", "--ignore-slicerrc", "--disable-cli-modules"):
        parser.add_argument(switch, action="store_true")
    parser.add_argument("--additional-module-paths", nargs="+", type=Path, default=MODULE_FOLDERS)
    parser.add_argument("--python-script", type=Path, required=True)
    options, rest = parser.parse_known_args()
    sys.meta_path[sys.meta_path.index(PathFinder)] = BundledOnly
    sys.argv = [str(options.python_script), *(argument for argument in rest if argument != "--")]
    host = Host(options.additional_module_paths, not options.no_main_window, options.testing)
    with host.active(), host.checked():
        sys.path.insert(0, str(options.python_script.parent))
        code = compile(options.python_script.read_bytes(), options.python_script, "exec")
        exec(code, {"__name__": "__main__", "__file__": str(options.python_script)})
    host.quit()
    assert options.testing or host.app._status is not None, "Slicer would still be running: call slicer.util.exit"
    sys.stdout.flush()
    os._exit(host.app._status or 0)  # VTK reports the scene as leaked if the interpreter takes it apart


if __name__ == "__main__":
    main()
