"""Writing files whole or not at all, and checksums."""

import hashlib
import json
import math
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 2**31


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same ending, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".part-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(plain(value), indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def plain(value: Any) -> Any:
    """`value` in JSON's types: arrays become lists, paths text, and NaN and infinities null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def file_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as stream:  # `file_digest` spends longer on its buffer than on a small file
        while chunk := stream.read(2**16):
            digest.update(chunk)
    return digest.hexdigest()


def value_checksum(value: Any) -> str:
    """SHA-256 of a JSON-ready value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()


def slug(text: str) -> str:
    """A short part of a file name that is safe on any system."""
    return "-".join(re.findall(r"[A-Za-z0-9]+", text))[:24]
