"""Fixtures for all tests, and the rule that CI skips nothing."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data and reference answers."""
    folder = Path(os.environ.get("BSGI_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public test data is in neither $BSGI_TEST_DATA nor ../shared/data")
    return folder


@pytest.fixture(scope="session")
def bsgi_command():
    """Runs `bsgi ARGUMENTS` in this process and returns click's result."""
    from click.testing import CliRunner

    from bsgi.commands import main

    return lambda *arguments: CliRunner().invoke(main, [str(part) for part in arguments], catch_exceptions=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("BSGI_FORBID_SKIPS"):
        report.outcome = "failed"
    return report
