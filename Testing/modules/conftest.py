"""Tests here run inside the Slicer host. They import `slicer`, `qt` and the modules inside the test, after `host`."""

import pytest

from slicer_host.host import shared_host


@pytest.fixture
def host():
    """Slicer with an empty scene. A VTK error or an exception in a slot fails the test."""
    with shared_host().active() as host, host.checked():
        import slicer

        yield host
        slicer.mrmlScene.Clear(0)
        slicer.app.processEvents()
