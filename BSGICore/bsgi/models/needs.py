"""Which work calls for torch, for those who fetch it. Needs nothing beyond the standard library."""

from argparse import ArgumentError, ArgumentParser
from collections.abc import Collection, Sequence
from typing import Literal

from bsgi.errors import InputError
from bsgi.models.card import read_card

Need = Literal["no", "faster", "yes"]


def scoring_need(model: str, device: str, steps: Collection[str]) -> Need:
    """Only torch runs on a card. It also makes the heatmaps of a `thesis` detector many times faster."""
    if device not in ("auto", "cpu"):
        return "yes"
    try:
        return "faster" if "heatmap" in steps and read_card(model).recipe == "thesis" else "no"
    except InputError:  # the work itself will say what is wrong
        return "no"


def command_need(words: Sequence[str]) -> Need:
    """For the arguments of the `bsgi` command."""
    if "--help" in words:
        return "no"
    if list(words[:2]) in (["train", "detector"], ["train", "mri"], ["train", "outliner"]):
        return "yes"
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    maps = "heatmap" if list(words[:1]) in (["demo"], ["analyze"]) else ""
    for option, default in {"--model": "default", "--device": "auto", "--steps": maps}.items():
        parser.add_argument(option, default=default)
    try:
        return scoring_need(**vars(parser.parse_known_args(words)[0]))
    except ArgumentError:
        return "no"
