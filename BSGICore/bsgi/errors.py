"""Errors written for the user: each message names the input, the cause and, where there is one, the remedy."""

import logging


def say_ignored(option: str, reason: str) -> None:
    """For an option that could change nothing. The work goes on, since one script may serve several recipes."""
    logging.getLogger("bsgi").warning("Ignored --%s: %s.", option.replace("_", "-"), reason)


class BSGIError(Exception):
    """The base of every error that is meant for the user. Its `status` is `refused`, `unsuitable` or `failed`."""

    status = "failed"


class InputError(BSGIError, ValueError):
    """A file, table or setting is broken, ambiguous, too large or of a kind that is not supported."""

    status = "refused"


class UnsuitableError(BSGIError, ValueError):
    """The input was read, but is not something that the model can judge."""

    status = "unsuitable"


class InstallationError(BSGIError):
    """Something that every input needs is missing or broken, so a run stops instead of failing them one by one."""


class MissingTorchError(InstallationError):
    """The work needs PyTorch, which is the extra `train`."""
