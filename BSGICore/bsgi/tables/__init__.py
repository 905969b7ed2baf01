"""The one reader and writer of tables: CSV, TSV and workbooks, as people save them."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.tables.cases import (
        CASE_COLUMNS as CASE_COLUMNS,
        Case as Case,
        cases_of as cases_of,
        read_cases as read_cases,
    )
    from bsgi.tables.cells import name_key as name_key
    from bsgi.tables.extending import held_table as held_table
    from bsgi.tables.identity import PATIENT_COLUMNS as PATIENT_COLUMNS
    from bsgi.tables.labels import UNLABELLED as UNLABELLED, parse_label as parse_label
    from bsgi.tables.reader import (
        TABLE_SUFFIXES as TABLE_SUFFIXES,
        TableSource as TableSource,
        is_table as is_table,
        read_table as read_table,
    )
    from bsgi.tables.table import Table as Table
    from bsgi.tables.writer import (
        Row as Row,
        kept_apart as kept_apart,
        stream_table as stream_table,
        write_table as write_table,
    )

__getattr__ = lazy_names(__name__, __file__)
