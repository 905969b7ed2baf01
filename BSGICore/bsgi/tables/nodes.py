"""The rows of a table that are about a lymph node under the arm, and so say nothing of a lesion in the breast."""

import re
from collections.abc import Iterable

from bsgi.tables.table import Table

_AXILLA = re.compile(
    r"axill(?!\w*\W+(?:tail|process|breast|tissue|fold))|axil[ae]|ascell|armpit|sentinel|clavic|腋|前哨"
    r"|(?<![a-z])(?:[as]ln[bd]?|snb|ax\W+ln)(?![a-z])",
    re.IGNORECASE,
)
_NODE = re.compile(r"(?<![a-z])(?:ln|nodes?|nodal)(?![a-z])|lymph\W?(?:nod|kno)|ganglio|淋巴结", re.IGNORECASE)
_BREAST = re.compile(r"breast|mamma|\bsein\b|\bmama\b|乳", re.IGNORECASE)
# A node inside the breast is a breast lesion, and an operation on the breast may take nodes too.
_BREAST_TISSUE = re.compile(
    r"intra\W?mamm|(?:mast|lump|quadrant)ectomy|wide local|conserv|quadrant|areolar|nipple|axillary tail|o.?clock"
    r"|\b(?:wle|bcs|[ul][oi]q|upper\W+outer|\d\d?:\d\d|[lr] \d+|near|towards?|adjacent|idc|ilc|dcis|invasive)\b"
    r"|breast.*(?:\band\b|\bwith\b|[+&/])|(?:\band\b|[+&/]).*breast",
    re.IGNORECASE,
)
_OF_THE_PLACE = re.compile(
    r"specimen|tissue|organ|site|side|lateral|locat|locali|region|quadrant|clock|position|place|source|material|sample"
    r"|target|anatom|lesion",
    re.IGNORECASE,
)
_OF_THE_RESULT = re.compile(r"proced|biops|type|descr|histol|diagnos|patholog|result|finding|label", re.IGNORECASE)
_OF_ANOTHER_PLACE = re.compile(r"metast|recurr|relapse|prior|previous|history|inj|stag|other|caveat", re.IGNORECASE)
_ONLY_BREAST = re.compile(r"(?:(?:left|right|[lr]t?)\W+)?(?:breast|mamma)(?:\W+(?:left|right|[lr]t?)\W*)?", re.I)


def is_about_nodes(heading: str) -> bool:
    """As `Node status` is."""
    return bool(_AXILLA.search(heading) or _NODE.search(heading))


def node_rows(table: Table) -> set[int]:
    """A column that says where a sample was taken decides. If none does, the procedure or the diagnosis may."""
    named = [name for name in table.columns if not (is_about_nodes(name) or _OF_ANOTHER_PLACE.search(name))]
    texts = {name: set(table.cells[name]) for name in named if not table.holds_numbers(name)}
    places = [name for name in texts if _OF_THE_PLACE.search(name) or any(map(_ONLY_BREAST.fullmatch, texts[name]))]
    results = [name for name in texts if _OF_THE_RESULT.search(name)]

    def rows(columns: Iterable[str], pattern: re.Pattern[str], unless: re.Pattern[str] | None = None) -> set[int]:
        found: set[int] = set()
        for name in columns:
            if fits := {text for text in texts[name] if pattern.search(text) and not (unless and unless.search(text))}:
                found.update(row for row, text in enumerate(table.cells[name]) if text in fits)
        return found

    by_place, any_node = (rows(places, pattern, _BREAST_TISSUE) for pattern in (_AXILLA, _NODE))
    by_result = rows(results, _AXILLA, _BREAST_TISSUE)
    if not (any_node or by_result):
        return by_place
    return by_place | (any_node | (by_result - rows(places, _BREAST))) - rows(places, _BREAST_TISSUE)
