"""Side, view, phase and head from what an operator typed. Text that could mean two things gives both, never a guess."""

import re
import unicodedata
from functools import lru_cache

_SIDE_WORDS = {
    "L": r"LEFT|LT|LINKS|LINKER?|GAUCHE|IZQUIERD[AO]|IZQ|ESQUERDA|SINISTRA",
    "R": r"RIGHT|RT|RECHTS|RECHTER?|DROITE?|DERECH[AO]|DIREITA|DESTRA",
}
_SIDE_LETTERS = {"L": "L", "LI": "L", "R": "R", "RE": "R"}
_SPELLED_OUT = {
    r"\bE?X(?:AGGERATED)? ?(?:CC[LM]?|CRANIO ?CAUDAL)\b|\bCRANIO ?CAUDAL EXAGGERATED": "XCC",
    r"\b[CK]RANI(?:O|AL) ?[CK]AUDAL": "CC",
    r"\bMEDI(?:O|AL) ?LATERAL ?OBLIQUE": "MLO",
    r"\bLATER(?:O|AL) ?MEDIAL ?OBLIQUE": "LMO",
    r"\bMEDI(?:O|AL) ?LATERAL\b": "ML",
    r"\bLATER(?:O|AL) ?MEDIAL\b": "LM",
}
_VIEWS = "XCC|CC|MLO|ML|LMO|LM"
_LETTERS = "|".join(_SIDE_LETTERS)
_GLUED = re.compile(rf"\b(L|R|LT|RT|LEFT|RIGHT)(XCC[LM]?|{_VIEWS})\b")
_LETTER_BEFORE = re.compile(rf"\b({_LETTERS}) (?:{_VIEWS}|BREAST|MAMMA)\b")
_LETTER_AFTER = re.compile(rf"\b(?:{_VIEWS}|BREAST|MAMMA) ({_LETTERS})\b")
_VIEW = re.compile(rf"\b({_VIEWS})\b")
_VOLUME = re.compile(r"\b\d+ (?:CC|ML)\b")
_HEAD_NUMBER = re.compile(r"\b(?:H|HEAD|D|DET|DETECTOR|DETEKTOR|KOPF) 0?([12])\b")
_HEAD_PLACES = {"TOP": 1, "UPPER": 1, "BOTTOM": 2, "LOWER": 2}
_HEAD_PLACE = re.compile(
    rf"\b({'|'.join(_HEAD_PLACES)})\b(?! (?:OUTER|INNER|QUADRANT|SCATTER|WINDOW))(?: HEAD| DETECTOR)?"
)
_PHASE_WORDS = {
    "early": r"EARLY|IMMEDIATE|FRUE?H\w*|PRECOCE|PRECOZ",
    "delayed": r"DELAY(?:ED)?|LATE|SPAE?T\w*|TARDI\w+",
}


@lru_cache(maxsize=1024)
def words(text: str) -> str:
    """Capital words and numbers with single spaces, and views abbreviated: `rcc_H2` becomes `R CC H 2`."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().upper()
    spaced = _GLUED.sub(r"\1 \2", " ".join(re.findall(r"[A-Z]+|\d+", plain)))
    for pattern, view in _SPELLED_OUT.items():
        spaced = re.sub(pattern, view, spaced)
    return spaced


@lru_cache(maxsize=1024)
def sides_in(text: str) -> frozenset[str]:
    """A lone L or R counts only beside a view or the word breast: `R VENTRAL L` marks the image's edges."""
    spaced = words(text)
    letters = _LETTER_BEFORE.findall(spaced) + _LETTER_AFTER.findall(spaced)
    named = {side for side, pattern in _SIDE_WORDS.items() if re.search(rf"\b(?:{pattern})\b", spaced)}
    return frozenset(named | {_SIDE_LETTERS[letter] for letter in letters})


@lru_cache(maxsize=1024)
def views_in(text: str) -> frozenset[str]:
    """Without a side, `5 cc` and `5 ml` are volumes."""
    spaced = words(text) if sides_in(text) else _VOLUME.sub("", _HEAD_NUMBER.sub("", words(text)))
    return frozenset(_VIEW.findall(spaced))


def only(found: frozenset[str]) -> str:
    """The side or view, if the text names just one."""
    return "".join(found) if len(found) == 1 else ""


def phase_in(text: str) -> str:
    """`early` or `delayed`, if the text names just one."""
    return only(frozenset(name for name, word in _PHASE_WORDS.items() if re.search(rf"\b(?:{word})\b", words(text))))


def heads_in(text: str) -> set[int]:
    spaced = words(text)
    return set(map(int, _HEAD_NUMBER.findall(spaced))) or {_HEAD_PLACES[word] for word in _HEAD_PLACE.findall(spaced)}


def without_head(text: str) -> str:
    """What the descriptions of two heads of one acquisition have in common."""
    return " ".join(_HEAD_PLACE.sub("", _HEAD_NUMBER.sub("", words(text))).split())
