"""Breast ultrasound: descriptors in the BI-RADS lexicon, a category for an outlined mass, and help with outlining."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.ultrasound.lexicon import HEADINGS as HEADINGS
    from bsgi.ultrasound.model import Assessment as Assessment, UltrasoundModel as UltrasoundModel
    from bsgi.ultrasound.outlining import outline_at_point as outline_at_point, outline_in_box as outline_in_box
    from bsgi.ultrasound.phantom import sonogram as sonogram

__getattr__ = lazy_names(__name__, __file__)
