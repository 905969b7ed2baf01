"""The one reader and writer of tables: CSV, TSV and workbooks, as people save them."""

from bsgi.tables.labels import UNLABELLED, parse_label
from bsgi.tables.reader import TABLE_SUFFIXES, TableSource, is_table, read_table
from bsgi.tables.table import Table
from bsgi.tables.writer import Row, kept_apart, stream_table, write_table
