"""What Slicer's build and catalog read: the CMake lists, the catalog entry, and the packages that are offered."""

import ast
import json
import re
import runpy
import tomllib
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import bsgi

ROOT = Path(__file__).parents[2]
cmake = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "cmake_lists.py")))
SETTINGS = dict(re.findall(r'^set\((\w+) "(.*)"\)$', (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE))
SLICERS_OWN = {"slicer", "qt", "ctk", "vtk", "vtkmodules", "bsgi_slicer", "DICOMLib", "SampleData"}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


@pytest.mark.parametrize("folder", cmake.module_folders(), ids=lambda folder: folder.name[4:].lower())
def test_the_cmake_lists_name_every_shipped_file(folder):
    assert cmake.listed_files(folder) == cmake.shipped_files(folder), "Run python tools/cmake_lists.py"
    assert (folder / "CMakeLists.txt").read_text() == cmake.lists_text(folder)
    assert [path.name for path in folder.glob("*.py")] == [f"{folder.name}.py"], "Slicer loads each as a module"


def test_every_module_is_built():
    assert set(cmake.module_folders()) == {path.parent for path in ROOT.glob("BSGI*/*.py")}


def test_two_modules_cannot_ship_one_name(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("add_subdirectory(A)\nadd_subdirectory(B)\n")
    for folder in cmake.module_folders(tmp_path):
        folder.mkdir()
        (folder / "icon.png").touch()
        (folder / f"{folder.name}.py").touch()
        (folder / "CMakeLists.txt").write_text(cmake.lists_text(folder))
    with pytest.raises(FileExistsError, match=r"icon\.png"):
        cmake.install(tmp_path / "installed", tmp_path)


def test_the_logic_never_imports_slicer():
    sources = list((ROOT / "BSGICore" / "bsgi").rglob("*.py"))
    assert len(sources) > 50
    assert not [path for path in sources for name in imported_names(path) if name in SLICERS_OWN or name[:4] == "BSGI"]


def test_shipped_code_knows_nothing_of_the_test_host():
    sources = [path for folder in cmake.module_folders() for path in folder.rglob("*.py")]
    assert not [path for path in sources if {"PySide6", "PyQt5", "slicer_host", "pytest"} & set(imported_names(path))]


def test_the_catalog_entry_agrees_with_cmake_and_its_pictures_exist():
    entry = json.loads((ROOT / "Resources" / "BSGI.json").read_text())
    repository = entry["scm_url"].removesuffix(".git")
    assert SETTINGS["EXTENSION_HOMEPAGE"].startswith(repository)
    assert (SETTINGS["EXTENSION_DEPENDS"], entry["build_dependencies"]) == ("NA", [])
    raw = f"{repository.replace('github.com', 'raw.githubusercontent.com')}/{entry['scm_revision']}/"
    for url in [SETTINGS["EXTENSION_ICONURL"], *SETTINGS["EXTENSION_SCREENSHOTURLS"].split()]:
        assert (ROOT / url.removeprefix(raw)).is_file()


def test_the_citation_is_of_this_version():
    assert f"\nversion: {bsgi.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_slicer_is_offered_every_dependency_that_it_does_not_bundle():
    from slicer_host.host import shared_host

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["train"]
    bundled = {"charset-normalizer", "highdicom", "numpy", "pillow", "pydicom", "pyjpegls", "scipy", "SimpleITK"}
    with shared_host().active():
        from bsgi_slicer.jobs.packages import SIZES_MB

        assert set(SIZES_MB) == {each.partition(";")[0] for each in needed if Requirement(each).name not in bundled}


def test_the_slicer_code_uses_only_the_public_api():
    """That is `bsgi` and what each of its packages offers. An import from deeper down would tie a panel to a file."""
    files = [path for path in ROOT.glob("BSGI*/**/*.py") if "bsgi" not in path.relative_to(ROOT).parts]
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_bytes()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("bsgi.")]
    assert imports and [node.module for node in imports if node.module.count(".") > 1] == []
    for node in imports:
        offered = getattr(import_module(node.module), "__all__", None) or dir(import_module(node.module))
        assert {name.name for name in node.names} - {"slicer_radiomics"} <= set(offered)
