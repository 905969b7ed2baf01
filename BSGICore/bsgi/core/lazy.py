"""Names that a package offers without importing their modules until they are used."""

import ast
from collections.abc import Callable
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any


def lazy_names(package: str, init_file: str) -> Callable[[str], Any]:
    """A `__getattr__` for the names that `init_file` imports under `TYPE_CHECKING`, where editors see them too."""

    @cache
    def places() -> dict[str, str]:
        block = next(node for node in ast.parse(Path(init_file).read_bytes()).body if isinstance(node, ast.If))
        imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
        return {name.asname or name.name: f"{node.module}:{name.name}" for node in imports for name in node.names}

    def resolve(name: str) -> Any:
        if name == "__all__":
            return list(places())
        if name not in places():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(places()[name])

    return resolve
