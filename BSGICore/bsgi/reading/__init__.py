"""Read images and masks with their geometry, find views among files, and write NRRD.

A file that cannot be used raises `InputError`, naming it and the cause. pydicom, Pillow and SimpleITK are each
imported only when a file needs them.
"""

from typing import TYPE_CHECKING

from bsgi.core.image import Geometry, Image, View
from bsgi.core.lazy import lazy_names
from bsgi.reading.calibration import without_placeholder_size
from bsgi.reading.entry import Entry
from bsgi.reading.grouping import Study, find_duplicates, group_studies
from bsgi.reading.loading import as_view, corrected_view, read_case_image, read_image, read_view
from bsgi.reading.masks import Segment, read_mask, read_segments
from bsgi.reading.modality import known_modality, modality_from_pixels
from bsgi.reading.pictures import grey_and_colour
from bsgi.reading.volumes import from_sitk, to_sitk, write_nrrd
from bsgi.reading.walk import files_under

if TYPE_CHECKING:
    from bsgi.reading.survey import entries_of_rows, find_inputs

__getattr__ = lazy_names(__name__, __file__)
