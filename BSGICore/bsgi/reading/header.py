"""Read what a planar DICOM file says about its acquisition, without its pixels."""

from collections.abc import Mapping, Set
from datetime import datetime, timedelta
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.valuerep import DT

from bsgi.core import wording
from bsgi.core.flags import Flag
from bsgi.core.identity import Identity
from bsgi.errors import InputError
from bsgi.reading.dicom import frames_shape, number, numbers, pixel_spacing, positive, text, values
from bsgi.reading.entry import Header

SIMULATOR = "BSGI simulator"
# Each in SNOMED CT and the older SNOMED RT: the mammography views (CID 4014), then the NM projections (CID 26).
_VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226", "399268006", "G-5224"),
    "ML": ("399260004", "R-10224", "399012007", "G-5220"),
    "LM": ("399352003", "R-10228", "399300004", "G-5221"),
    "LMO": ("399099002", "R-10230", "399159002", "G-5225"),
    "XCC": ("399192008", "R-1024A", "399101009", "R-1024B"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
}
_OPPOSITE_VIEWS = {"FB": "CC", "XCC": "CC", "LMO": "MLO", "LM": "ML", "ISO": "SIO"}  # what a facing head may be called
_SIDE_CODES = {"L": ("7771000", "G-A101"), "R": ("24028007", "G-A100")}
_BREAST_CODES = ("76752008", "T-04000")
_LONGEST_STUDY_DAY = timedelta(hours=27)
_LARGEST_DOSE_MBQ = 1e5  # a larger number is in becquerels, as PET writes it


def scanner_of(file: Dataset) -> str:
    """The maker and the model."""
    maker, model = text(file, "Manufacturer"), text(file, "ManufacturerModelName")
    return model if maker == SIMULATOR else f"{maker} {model}".strip()


def is_gamma(file: Dataset) -> bool:
    return text(file, "Modality") == "NM" or text(file, "SOPClassUID") == uid.NuclearMedicineImageStorage


def visit_of(file: Dataset) -> Identity:
    """The patient, study and day of any DICOM file. A study that runs past midnight keeps the day on which it began."""
    began, day = _moment(text(file, "StudyDate") + "0000"), _moment(_day(file) + "0000")
    acquired = _acquired(file)
    if began and acquired and timedelta() < acquired - began < _LONGEST_STUDY_DAY:
        day = began
    patient, study = text(file, "PatientID"), text(file, "StudyInstanceUID")
    return Identity.of(patient=patient, study=study, date=day.date().isoformat() if day else "")


def read_header(path: Path, file: Dataset) -> Header:
    shape = frames_shape(path, file)
    detectors = values(file, "DetectorInformationSequence")
    view_items = [item for holder in (*detectors, file) for item in values(holder, "ViewCodeSequence")]
    meanings = [text(item, "CodeMeaning") for item in view_items]
    texts = [*meanings, text(file, "ImageID"), text(file, "SeriesDescription")]
    if len(detectors) > 1:
        _require_one_view(path, view_items, meanings)
    side, view, flags = _side_and_view(file, view_items, texts)
    vector = set(numbers(file, "DetectorVector"))
    count = len(vector) or int(number(file, "NumberOfDetectors") or min(len(detectors), shape[0]) or 1)
    named_heads = {2} if vector == {2} else set().union(*map(wording.heads_in, texts))
    return Header(
        modality="NM" if is_gamma(file) else text(file, "Modality"),
        identity=visit_of(file)._replace(phase=wording.phase_in(" ".join(texts)), side=side, view=view),
        series=text(file, "SeriesInstanceUID"),
        instance=text(file, "SOPInstanceUID"),
        camera=scanner_of(file),
        simulated=text(file, "Manufacturer") == SIMULATOR,
        description=wording.without_head(texts[-1] or texts[-2]),
        head=min(named_heads) if count == len(named_heads) == 1 else None,
        detectors=count,
        orientations=tuple(tuple(numbers(item, "ImageOrientationPatient")) for item in detectors),
        shape=shape,
        spacing_mm=pixel_spacing(file),
        acquired=_acquired(file),
        flags=flags,
    )


def injection(file: Dataset, acquired: datetime | None) -> tuple[float | None, datetime | None]:
    """The dose in MBq, and when it was given."""
    agent = next(iter(values(file, "RadiopharmaceuticalInformationSequence")), Dataset())
    dose = positive(agent, "RadionuclideTotalDose")
    if dose and dose > _LARGEST_DOSE_MBQ:
        dose /= 1e6
    injected = _moment(text(agent, "RadiopharmaceuticalStartDateTime"))
    time = text(agent, "RadiopharmaceuticalStartTime")
    if not injected and acquired and time.strip("0."):
        injected = _moment(f"{acquired:%Y%m%d}{time}")
        if injected and injected - acquired > timedelta(hours=12):  # before midnight
            injected -= timedelta(days=1)
    return dose, injected


def _side_and_view(file: Dataset, view_items: list[Dataset], texts: list[str]) -> tuple[str, str, tuple[Flag, ...]]:
    laterality = {text(file, "ImageLaterality")} & {"L", "R"} or {text(file, "Laterality")} & {"L", "R"}
    position = text(file, "ViewPosition")
    coded_views = _coded(view_items, _VIEW_CODES) or wording.views_in(position)
    # A protocol or a comment may be about the whole study, so it counts only if it names both side and view.
    remarks = [text(file, "ImageComments"), text(file, "ProtocolName")]
    remarks = [remark for remark in remarks if remark and wording.sides_in(remark) and wording.views_in(remark)]
    sides = set().union(*map(wording.sides_in, [*texts, position])) or set().union(*map(wording.sides_in, remarks))
    views = set().union(*map(wording.views_in, texts)) or set().union(*map(wording.views_in, remarks))
    side, side_doubt = _settle("side", laterality or _anatomy_sides(file), sides)
    view, view_doubt = _settle("view", coded_views, views)
    flags = (Flag("side_in_doubt", side_doubt), Flag("view_in_doubt", view_doubt))
    return side, view, tuple(filter(None, flags))


def _settle(what: str, coded: Set[str], typed: Set[str]) -> tuple[str, str]:
    """The value, and any disagreement in words. Codes come before text."""
    found = sorted(coded or typed)
    if len(found) > 1:
        return "", f"the header gives the {what} as both {' and '.join(found)}"
    if coded and typed and not coded & typed:
        return found[0], f"the {what} is coded as {found[0]}, but the description says {' and '.join(sorted(typed))}"
    return "".join(found), ""


def _anatomy_sides(file: Dataset) -> set[str]:
    """Cameras fill in this modifier for phantoms too, so it counts only on a region coded as the breast."""
    breasts = [item for item in values(file, "AnatomicRegionSequence") if text(item, "CodeValue") in _BREAST_CODES]
    modifiers = [item for region in breasts for item in values(region, "AnatomicRegionModifierSequence")]
    return _coded(modifiers, _SIDE_CODES)


def _require_one_view(path: Path, view_items: list[Dataset], meanings: list[str]) -> None:
    """A camera may store successive views as if they were detectors, and those must not be averaged."""
    views = _coded(view_items, _VIEW_CODES).union(*map(wording.views_in, meanings))
    if len({_OPPOSITE_VIEWS.get(view, view) for view in views}) > 1 or {"L", "R"} <= {
        wording.only(wording.sides_in(meaning)) for meaning in meanings
    }:
        raise InputError(f"{path} holds different views ({', '.join(meanings)}). Export each as its own file.")


def _coded(concepts: list[Dataset], codes: Mapping[str, tuple[str, ...]]) -> set[str]:
    found = {text(item, "CodeValue") for item in concepts}
    return {meaning for meaning, known in codes.items() if found.intersection(known)}


def _day(file: Dataset) -> str:
    return text(file, "AcquisitionDateTime", "AcquisitionDate", "SeriesDate", "StudyDate")[: len("YYYYMMDD")]


def _acquired(file: Dataset) -> datetime | None:
    return _moment(text(file, "AcquisitionDateTime") or _day(file) + text(file, "AcquisitionTime"))


def _moment(stamp: str) -> datetime | None:
    """A local date and time. Anonymisers leave days such as 00000000 and 00010101."""
    try:
        moment = DT(stamp) if len(stamp) >= len("YYYYMMDDHHMM") else None
    except ValueError:
        return None
    return datetime.combine(moment.date(), moment.time()) if moment and moment.year >= 1900 else None
