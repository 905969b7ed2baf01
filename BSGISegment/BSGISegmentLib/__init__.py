"""The parts of the BSGISegment module and of its Segment Editor effect."""

from pathlib import Path
from typing import Any

EFFECT_NAME = "BSGI lesion"


def new_effect() -> Any:
    import qSlicerSegmentationsEditorEffectsPythonQt as effects

    effect = effects.qSlicerSegmentEditorScriptedEffect(None)
    effect.setPythonSource((Path(__file__).parents[1] / "BSGISegmentEffect" / "BSGILesionEffect.py").as_posix())
    return effect
