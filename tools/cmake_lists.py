"""Rewrite each module's CMakeLists.txt from the files in its folder: `python tools/cmake_lists.py`.

Slicer's build silently leaves out any file that these lists do not name.
"""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]
TEMPLATE = """\
# Written by tools/cmake_lists.py.
slicerMacroBuildScriptedModule(
  NAME {name}
  SCRIPTS
{scripts}
  RESOURCES
{resources}
{ending}"""
WITH_TESTS = """\
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT {name}.py)
endif()
"""


def module_folders(root: Path = ROOT) -> list[Path]:
    return [root / name for name in re.findall(r"add_subdirectory\((\w+)\)", (root / "CMakeLists.txt").read_text())]


def shipped_files(folder: Path) -> list[str]:
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    wanted = [path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)]
    return sorted(path.as_posix() for path in wanted if path.name != "CMakeLists.txt")


def listed_files(folder: Path) -> list[str]:
    return sorted(re.findall(r"^    (\S+)$", (folder / "CMakeLists.txt").read_text(), re.MULTILINE))


def lists_text(folder: Path) -> str:
    files = shipped_files(folder)
    scripts = "\n".join(f"    {name}" for name in files if name.endswith(".py"))
    resources = "\n".join(f"    {name}" for name in files if not name.endswith(".py"))
    has_tests = f"{folder.name}Test" in (folder / f"{folder.name}.py").read_text(encoding="utf-8")
    ending = WITH_TESTS.format(name=folder.name) if has_tests else "  )\n"
    return TEMPLATE.format(name=folder.name, scripts=scripts, resources=resources, ending=ending)


def install(prefix: Path, root: Path = ROOT) -> Path:
    """Copy the listed files, and no others, into an installed extension's one folder, and return that."""
    modules = prefix / "lib" / "Slicer-5.12" / "qt-scripted-modules"
    for folder in module_folders(root):
        for name in listed_files(folder):
            if (modules / name).exists():
                raise FileExistsError(f"Two modules ship {name}, and one would replace the other.")
            (modules / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, modules / name)
    return modules


if __name__ == "__main__":
    for module in module_folders():
        (module / "CMakeLists.txt").write_text(lists_text(module), newline="\n")
