"""The manual agrees with the product: its links, commands, functions and format versions."""

import inspect
import re
from dataclasses import fields
from pkgutil import resolve_name
from urllib.parse import unquote

import click
import pytest

import bsgi
from bsgi import statistics
from bsgi.commands import main
from docs.manual_pages import FENCE, PAGES, ROOT, command_lines, prose, text_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(group=main, prefix=()):
    """Each command by its words, such as ("train", "mri")."""
    found = {}
    for name in group.list_commands(None):
        command, words = group.get_command(None, name), (*prefix, name)
        found |= commands(command, words) if isinstance(command, click.Group) else {words: command}
    return found


def options_of(command):
    return {name for each in command.params for name in (*each.opts, *each.secondary_opts) if name.startswith("--")}


def parse(arguments):
    """Raises as the command would for these arguments, except that the files need not exist."""
    for words, command in commands().items():
        if tuple(arguments[: len(words)]) == words:
            return command.make_context("bsgi", arguments[len(words) :])
    raise click.UsageError(f"No such command: {arguments}")


@pytest.fixture
def any_path_exists(monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda _self, value, *_: value)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for markdown, html in re.findall(r'\]\(([^)\s]+)\)|(?:src|href)="([^"]+)"', prose(page)):
        if not re.match(r"\w+:", link := markdown or html):
            path, _, anchor = unquote(link).partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_and_images_resolve(page):
    broken = [
        link
        for link, target, anchor in links(page)
        if not (target.exists() and target.is_relative_to(ROOT)) or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_contents_link_to_every_page():
    linked = {target for _, target, _ in links(ROOT / "docs/index.md")}
    assert not set(ROOT.glob("docs/*.md")) - linked - {ROOT / "docs/index.md"}


@each_page
def test_commands_parse(page, any_path_exists):
    for _, code in FENCE.findall(page.read_text(encoding="utf-8")):
        for arguments, _ in command_lines(code):
            if not {"--help", "--version"} & set(arguments):
                parse(arguments)


@pytest.mark.parametrize("line", ["analyse x --out y", "demo", "demo --out y --fast", "train mri x --out y --recipe z"])
def test_a_wrong_command_would_be_noticed(line, any_path_exists):
    with pytest.raises(click.UsageError):
        parse(line.split())


@each_page
def test_commands_in_the_text_have_the_options_that_they_are_given(page):
    for mention in re.findall(r"`bsgi ([a-z][^`]*)`", prose(page)):
        words = mention.split()
        meant = [each for name, each in commands().items() if all(map(str.__eq__, name, words))]
        known = {"--help"}.union(*map(options_of, meant))
        assert meant and {word for word in words if word.startswith("--")} <= known, mention


@each_page
def test_scripts_that_are_named_exist(page):
    named = re.findall(
        r"(?:python3?|pytest) ((?:tools|benchmarks|Testing)/[\w/.]*\w)", page.read_text(encoding="utf-8")
    )
    assert not [path for path in named if not (ROOT / path).exists()]


def test_the_reference_names_every_command_and_public_name():
    text, generated = text_of("reference.md"), text_of("python.rst")
    assert not [words for words in commands() if f"{words[-1]}`" not in text]
    assert not [name for name in bsgi.__all__ if f"bsgi.{name}" not in text or f":: bsgi.{name}\n" not in generated]


def test_the_reference_has_every_function_of_statistics():
    listed = set(re.findall(r"bsgi\.statistics\.(\w+)", text_of("python.rst")))
    assert listed == {name for name in statistics.__all__ if name.islower()}


@each_page
def test_names_in_the_text_exist(page):
    for name in re.findall(r"`(bsgi(?:\.[A-Za-z]\w*)+)", prose(page)):
        if page.name != "CHANGELOG.md" and name != "bsgi.NAME":
            resolve_name(name)


@pytest.mark.parametrize("words", commands(), ids=" ".join)
def test_every_option_says_what_it_does(words):
    options = [each for each in commands()[words].params if isinstance(each, click.Option)]
    assert not [each.name for each in options if not each.help or each.help.startswith("[")]


@pytest.mark.parametrize("name", ["analysis.Settings", "features.FeatureSettings", "segmentation.OutlineSettings"])
def test_every_setting_is_in_its_docstring(name):
    settings = resolve_name(f"bsgi.{name}")
    assert re.findall(r"^    (\w+): ", inspect.getdoc(settings), re.MULTILINE) == [
        each.name for each in fields(settings)
    ]


def test_every_format_version_is_listed_with_its_value(host):
    listed = dict(re.findall(r"`([\w.]+)` \| (\d+) \|", text_of("architecture.md")))
    assert listed == {name: str(resolve_name(name)) for name in listed}
    in_source = {
        ".".join([*path.relative_to(ROOT).with_suffix("").parts[1:], name])
        for path in ROOT.glob("BSGI*/**/*.py")
        for name in re.findall(r"^(\w+_FORMAT|\w+_VERSION) = \d", path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert set(listed) == in_source


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (\S+)", prose(ROOT / "CHANGELOG.md"), re.MULTILINE)[1] == bsgi.__version__
