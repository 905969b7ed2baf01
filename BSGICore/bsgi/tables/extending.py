"""Adding to a table that the user keeps, and may have edited."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bsgi.errors import InputError
from bsgi.tables.reader import read_table
from bsgi.tables.table import Table


@contextmanager
def held_table(path: Path, expect: Sequence[str]) -> Iterator[Table | None]:
    """Lock `path` while the block rewrites it, and yield what it holds: None if it is new.

    A table is refused if writing it again would change its layout or lose part of it.
    """
    from filelock import FileLock  # Slicer's own process lacks it

    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: rows are added to .csv tables only, as a workbook would lose its other content.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        table = read_table(path, expect=expect) if path.exists() else None
        if table is not None and (table.delimiter != "," or (len(table) and table.row_numbers[0] != 2)):
            raise InputError(f"{path} is not plain CSV, with commas and one header row. Add to another table.")
        yield table
