"""Breast ultrasound: find and outline masses, describe them in the BI-RADS lexicon, and give each a category."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.ultrasound.finder import Finder as Finder
    from bsgi.ultrasound.lexicon import HEADINGS as HEADINGS
    from bsgi.ultrasound.mass import frame_of as frame_of
    from bsgi.ultrasound.model import Assessment as Assessment, UltrasoundModel as UltrasoundModel
    from bsgi.ultrasound.phantom import sonogram as sonogram

__getattr__ = lazy_names(__name__, __file__)
