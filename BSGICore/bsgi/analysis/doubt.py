"""Which cases most need a reader's eye."""

from bsgi.tables import Row


def doubt(view: Row) -> float:
    """For a row of `views.csv`: from 0 up, and -1 if it has been reviewed or has no outlines to review.

    A score in the middle counts up to 1. An undecided band counts 1, as do outlines that contradict the band, and any
    flag counts a half.
    """
    if view.get("status") != "ok" or view.get("outline") == "corrected":
        return -1.0
    score, band, count = view.get("score"), view.get("band"), view.get("lesion_count")
    is_contradicted = (band == "high" and count == 0) or (band == "low" and bool(count))
    closeness = 0 if score is None else 1 - abs(2 * score - 1)
    return closeness + (band in ("intermediate", "cannot tell")) + is_contradicted + bool(view.get("flags")) / 2
