"""Read images and masks with their geometry, find views among files, and write NRRD.

A file that cannot be used raises `InputError`, naming it and the cause. pydicom, Pillow and SimpleITK are each
imported only when a file needs them.
"""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.core.image import Geometry as Geometry, Image as Image, View as View
    from bsgi.reading.calibration import Gridded as Gridded, without_placeholder_size as without_placeholder_size
    from bsgi.reading.dce.exam import Exam as Exam
    from bsgi.reading.dce.finding import exam_of_images as exam_of_images
    from bsgi.reading.dce.phases import why_not_a_phase as why_not_a_phase
    from bsgi.reading.entry import Entry as Entry
    from bsgi.reading.grouping import Study as Study, find_duplicates as find_duplicates, group_studies as group_studies
    from bsgi.reading.loading import (
        as_view as as_view,
        corrected_view as corrected_view,
        read_case_image as read_case_image,
        read_image as read_image,
        read_view as read_view,
    )
    from bsgi.reading.marks import UserOutline as UserOutline, box_slices as box_slices
    from bsgi.reading.masks import Segment as Segment, read_mask as read_mask, read_segments as read_segments
    from bsgi.reading.modality import known_modality as known_modality, modality_from_pixels as modality_from_pixels
    from bsgi.reading.pictures import grey_and_colour as grey_and_colour
    from bsgi.reading.survey import entries_of_rows as entries_of_rows, find_inputs as find_inputs
    from bsgi.reading.volumes import from_sitk as from_sitk, to_sitk as to_sitk, write_nrrd as write_nrrd
    from bsgi.reading.walk import files_under as files_under

__getattr__ = lazy_names(__name__, __file__)
