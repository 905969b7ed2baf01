"""`slicer.packaging`. Checking is real; a test that expects an installation patches `pip_install`."""

from importlib.metadata import PackageNotFoundError, version

from packaging.requirements import Requirement


def pip_check(req):
    requirement = Requirement(req)
    try:
        return version(requirement.name) in requirement.specifier
    except PackageNotFoundError:
        return False


def pip_install(requirements, constraints=None, *, blocking=True, show_progress=True, requester=None, parent=None):
    raise AssertionError(f"A test tried to install {requirements}")
