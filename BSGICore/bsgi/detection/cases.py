"""A row of a cases table as a view."""

from bsgi.errors import InputError
from bsgi.reading import read_view
from bsgi.reading.image import View
from bsgi.reading.loading import frame_of
from bsgi.tables.cases import Case


def read_case_view(case: Case) -> View:
    if case.image is None:
        raise InputError(f"{case.where}: a detector needs the path of an image in the column 'image'.")
    return read_view(
        case.image, side=case.side, view=case.view, patient=case.patient, pixel_mm=case.pixel_mm, frame=frame_of(case)
    )
