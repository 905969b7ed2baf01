"""The types and small tools that every other package uses."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.core.files import (
        plain as plain,
        read_json as read_json,
        value_checksum as value_checksum,
        write_json as write_json,
    )
    from bsgi.core.flags import Flag as Flag, flag_cells as flag_cells, has_flag as has_flag
    from bsgi.core.progress import Progress as Progress, Update as Update, silent as silent

__getattr__ = lazy_names(__name__, __file__)
