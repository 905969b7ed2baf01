"""The manual's examples run as written, each page from top to bottom in a folder of its own."""

import re
from contextlib import chdir

import pytest

from docs.manual_pages import FENCE, ROOT, run_commands, text_of

NEEDS_SLICER = re.compile(r"\bslicer\b|bsgi_slicer")
TOO_SLOW = re.compile(r"bsgi train")  # the tutorial and each area's own tests train models


def examples(page):
    """A page's blocks of code, up to its last one in plain Python."""
    blocks = [block for block in FENCE.findall(text_of(page)) if not NEEDS_SLICER.search(block[1])]
    while blocks and blocks[-1][0] != "python":
        blocks.pop()
    return blocks


@pytest.mark.parametrize("page", [page.name for page in sorted(ROOT.glob("docs/*.md")) if examples(page.name)])
def test_python_examples_run_after_the_commands_above_them(page, bsgi_command, tmp_path):
    names = {}
    with chdir(tmp_path):
        for language, code in examples(page):
            if language == "python":
                exec(compile(code, page, "exec"), names)
            elif language == "sh" and not TOO_SLOW.search(code):
                run_commands(code, bsgi_command)
