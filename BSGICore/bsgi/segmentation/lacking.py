"""Why a lesion's measurement is blank. Names in backticks are columns with which a cases table can supply the fact."""

from collections.abc import Mapping
from math import isnan

from bsgi.features.uptake.ratios import Uptake, mbq_minutes


def not_measured(uptake: Uptake, has_nipple: bool, has_depth: bool) -> str | None:
    """Such as "uptake lacks `dose_mbq`; depth_mm lacks a second head". None if nothing is blank."""
    breast, view = uptake.breast, uptake.breast.view
    pixel_size, counts = {"`pixel_mm`": breast.grid.calibrated}, {"raw counts": view.are_counts}
    per_dose = {"`dose_mbq`": view.dose_mbq, "`injection_time`": view.injected}
    per_dose |= {"`acquisition_time`": view.acquired, "`duration_s`": view.duration_s}
    if all(per_dose.values()):
        per_dose = {"an `injection_time` in the day before the acquisition": not isnan(mbq_minutes(view))}
    conjugate = {"a second head": len(view.heads) == 2, "`thickness_mm`": view.thickness_mm} | pixel_size | counts
    if all(conjugate.values()):
        conjugate = {"a lesion that both heads see": has_depth}
    needs: dict[str, Mapping[str, object]] = {
        "a size in mm": pixel_size,
        "a ratio to background": {"normal tissue beside the outlines": uptake.has_background},
        "an interval": counts,
        "chest_wall_distance_mm": {"a chest wall at the field's edge": breast.wall},
        "nipple_distance_mm": {"the breast's tip in the field": has_nipple},
        "uptake": per_dose | pixel_size | counts,
        "depth_mm": conjugate,
    }
    lacking = {name: [need for need, is_met in each.items() if not is_met] for name, each in needs.items()}
    return "; ".join(f"{name} lacks {', '.join(missing)}" for name, missing in lacking.items() if missing) or None
