"""The packages that Slicer does not bundle: which are missing, and installing them without changing any other."""

import importlib.metadata
import platform
import sys
import tempfile
from pathlib import Path
from subprocess import CalledProcessError

import slicer
import slicer.packaging
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from slicer.i18n import tr as _

from bsgi.errors import BSGIError
from bsgi.models import Need
from bsgi_slicer.jobs.python import job_packages, other_python

TORCH = "torch>=2.4"
# For jobs alone. pydicom loads it wherever it finds it, and beside Slicer's own GDCM it crashes Slicer on Linux.
GDCM = "python-gdcm>=3.0"
# Rough megabytes on disk, with what each brings along. Linux's torch comes with NVIDIA's libraries.
SIZES_MB = {
    "click>=8.2": 1,
    "filelock>=3.16": 1,
    "jinja2>=3.1": 1,
    "loky>=3.5": 1,
    "markupsafe>=2.1": 1,
    "matplotlib>=3.9": 60,
    "onnxruntime>=1.20": 75,
    "openpyxl>=3.1": 2,
    "python-calamine>=0.12": 3,
    GDCM: 45,
    "PyWavelets>=1.8": 9,
    "PyYAML>=6": 3,
    "safetensors>=0.5": 1,
    "scikit-learn>=1.6": 35,
    "tqdm>=4.66": 1,
    TORCH: 6000 if sys.platform == "linux" else 700,
}
_present: set[str] = set()
_offered: set[str] = set()
installed: list[str] = []  # since Slicer started


class MissingPackages(BSGIError):
    def __init__(self, requirements: list[str]) -> None:
        message = _("These Python packages are needed: {names}. Install them under Settings in any BSGI module.")
        super().__init__(message.format(names=", ".join(Requirement(each).name for each in requirements)))
        self.requirements = requirements


def missing(with_torch: bool = False) -> list[str]:
    """What Slicer's Python lacks. Another Python is its owner's to fill, so nothing is listed for it."""
    if other_python():
        return []
    wanted = [each for each in SIZES_MB if with_torch or each != TORCH]
    _present.update([each for each in wanted if each not in _present and _is_installed(each)])
    return [each for each in wanted if each not in _present]


def require(with_torch: bool) -> None:
    if lacking := missing(with_torch):
        raise MissingPackages(lacking)


def offer_for_speed(need: Need) -> None:
    """Ask about torch where it only makes the work faster: once in a session, and not where it cannot be had."""
    if need == "faster" and TORCH not in _offered and _has_torch_wheel() and TORCH in missing(with_torch=True):
        _offered.add(TORCH)
        offer([TORCH], _("If you cancel, the same heatmaps are made without it, about 25 times as slowly."))


def offer(requirements: list[str], remark: str = "") -> bool:
    """Ask once for all of `requirements`, with their sizes, and install them if the user agrees."""
    _require_installable(requirements)
    lines = [f"  {Requirement(each).name}: {SIZES_MB[each]:,} MB" for each in requirements]
    question = _(
        "BSGI needs these Python packages, about {total} MB on disk in all:\n\n{packages}\n\n"
        "They are downloaded from the Python Package Index. No package that Slicer comes with is changed. Install them?"
    ).format(total=f"{sum(SIZES_MB[each] for each in requirements):,}", packages="\n".join(lines))
    question = f"{question} {remark}".strip()
    # Under --testing every question is answered yes, which is nobody's consent.
    if slicer.app.testingEnabled() or not slicer.util.confirmOkCancelDisplay(question, _("BSGI: install packages")):
        return False
    install(requirements)
    return True


def install(requirements: list[str]) -> None:
    """Install without asking. Every other package is held at its version, so pip fails rather than change one."""
    if not requirements:
        return
    _require_installable(requirements)
    asked = {canonicalize_name(Requirement(each).name) for each in requirements}
    names = {canonicalize_name(each.name) for each in importlib.metadata.distributions() if each.name} - asked
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        pins = [f"{name}=={importlib.metadata.version(name)}\n" for name in sorted(names)]
        constraints.write_text("".join(pins), encoding="utf-8")
        try:
            if shared := [each for each in requirements if each != GDCM]:
                slicer.packaging.pip_install(shared, constraints=constraints, requester="BSGI")
            if GDCM in requirements:
                slicer.packaging.pip_install([GDCM, "--upgrade", "--target", str(job_packages())], requester="BSGI")
        except CalledProcessError as error:
            message = _("The packages were not installed; pip's reason is in the Python console. Is there a network?")
            raise BSGIError(message) from error
        except (RuntimeError, OSError) as error:  # another installation is under way, or pip cannot start
            raise BSGIError(_("The packages were not installed: {error}").format(error=error)) from error
    installed.extend(requirements)
    importlib.invalidate_caches()


def _is_installed(requirement: str) -> bool:
    for_jobs = requirement == GDCM and any(job_packages().glob("python_gdcm-*.dist-info"))
    return for_jobs or slicer.packaging.pip_check(requirement)


def _has_torch_wheel() -> bool:
    return (sys.platform, platform.machine()) != ("darwin", "x86_64")


def _require_installable(requirements: list[str]) -> None:
    if TORCH in requirements and not _has_torch_wheel():
        raise BSGIError(
            _(
                "This needs PyTorch, which does not exist for Slicer's Python on macOS. Install bsgi[train] with pip "
                "into another Python, and choose that Python under Settings."
            )
        )
