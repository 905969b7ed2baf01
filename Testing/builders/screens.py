"""Sonograms as a scanner's screen shows them."""

import numpy as np
from PIL import Image, ImageDraw

NAME = "DOE, JANE 1957-03-14"
TOP, LEFT = 70, 90  # where the tissue starts


def on_screen(grey, banner=0, margin=0):
    """With a name above, settings to the left, a depth scale and a grey bar to the right, and a measurement below."""
    rows, columns = grey.shape
    picture = Image.new("L", (columns + 2 * LEFT, rows + 2 * TOP), margin)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, picture.width, 40), banner)
    draw.text((LEFT, 10), NAME, 255, font_size=16)
    draw.text((5, TOP), "12L5\nMI 1.2\nTIS 0.4\nGn 54\nDR 70", 220, font_size=13)
    draw.text((LEFT, TOP + rows + 20), "1 L 1.32 cm", 255, font_size=14)
    for depth in range(0, rows, 25):
        draw.line((LEFT + columns + 12, TOP + depth, LEFT + columns + 20, TOP + depth), 255)
    screen = np.array(picture)
    screen[TOP : TOP + 128, -30:-18] = np.arange(255, 0, -2)[:, None]
    screen[TOP : TOP + rows, LEFT : LEFT + columns] = grey
    return screen


def placed(mask):
    return np.pad(mask, ((TOP, TOP), (LEFT, LEFT)))


def with_elastogram(grey):
    """RGB with a half-clear box of blue, green and red over the middle."""
    picture, (rows, columns) = np.repeat(grey[..., None], 3, axis=2).astype(float), grey.shape
    box = picture[rows // 8 : 3 * rows // 4, columns // 5 : 4 * columns // 5]
    stiffness = np.linspace(0, 1, box.shape[1])
    box += np.column_stack([255 * stiffness, 255 * np.sin(np.pi * stiffness), 255 * (1 - stiffness)]) / 2 - box / 2
    return picture.astype(np.uint8)
