"""What a page in the browser shows, as pixels."""

import io

import numpy as np
from PIL import Image

HOSTILE = "</title></script></svg><img src=x onerror=alert(1)>\"'&amp;{{7*7}}"


def shown(element):
    """Its red, green and blue on the screen."""
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)


def images_of(page, viewer=0):
    """The grey image of each pane that has one."""
    return page.locator(".viewer").nth(viewer).locator(".grey:not([display=none])").all()


def value_at(picture, down, across):
    """The mean near a place, which is given as shares of the picture's height and width."""
    row, column = int(down * picture.shape[0]), int(across * picture.shape[1])
    return picture[row - 3 : row + 4, column - 3 : column + 4].mean()


def coloured(picture):
    """Which pixels are not grey."""
    return np.ptp(picture, axis=2) > 60


def saved(page, button):
    """The name and the file that a viewer's button saves."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button).first.click()
    return download.value.suggested_filename, download.value.path()
