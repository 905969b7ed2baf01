"""A target with several classes, such as the molecular subtype. Each class is learnt against all the others."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from bsgi.tables import UNLABELLED, parse_label
from bsgi.tables.cells import is_missing, is_number
from bsgi.tables.labels import is_undecided, value_key

MOST_CLASSES = 10


def classes_in(texts: Sequence[str], patients: Sequence[Hashable], fewest: int) -> tuple[list[str], list[str]]:
    """The classes that have `fewest` patients, and the rarer ones. Both are empty unless three have that many.

    A third word beside `positive` and `negative` is no class: it may be a typing error.
    """
    from bsgi.statistics.delong import natural_order

    members, spelt = defaultdict(set), dict[str, str]()
    keys = {text: value_key(text) for text in dict.fromkeys(texts) if not (is_missing(text) or is_undecided(text))}
    for text, patient in zip(texts, patients, strict=True):
        if text in keys:
            members[spelt.setdefault(keys[text], keys[text] if is_number(text) else text)].add(patient)
    words = {parse_label(text) for text in keys if not is_number(text)}
    is_amount = any("%" in text for text in keys) or len(members) > MOST_CLASSES
    is_two = words >= {0, 1} or None not in map(parse_label, keys)
    common = sorted((name for name in members if len(members[name]) >= fewest), key=natural_order)
    if is_amount or is_two or len(common) < 3:
        return [], []
    return common, [name for name in members if name not in common]


def against_the_rest(texts: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """(classes, rows) labels. A row of none of the classes is UNLABELLED in all."""
    places = {value_key(name): place for place, name in enumerate(classes)}
    place_of = {text: places.get(value_key(text), UNLABELLED) for text in set(texts)}
    codes = np.array([place_of[text] for text in texts])
    return np.where(codes == UNLABELLED, UNLABELLED, codes == np.arange(len(classes))[:, None])
