"""MR studies as headers alone, and the scoring of the phase rules on real series names."""

import csv
import itertools
import random
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from bsgi.reading.dce.finding import find_exams
from bsgi.reading.dce.volumes import SeriesHeader, Slice

AXIAL, SAGITTAL = (1, 0, 0, 0, 1, 0), (0, 1, 0, 0, 0, -1)
_HEADER = {"size": (256, 256), "pixel_mm": (1.0, 1.0), "orientation": AXIAL, "repetition_ms": 5, "thickness_mm": 2}
_TCGA_VOLUMES = {"multiVolumeT1": 4, "multiVolumeT1Postcontrast": 3}
_ROLES = {
    **dict.fromkeys(["t1pre", "pre"], ("pre",)),
    **dict.fromkeys(["t1c1", "post_1"], ("post1",)),
    **dict.fromkeys(["t1c2", "post_2"], ("post2",)),
    "multiVolumeT1": ("pre", "post1", "post2"),
    "multiVolumeT1Postcontrast": ("post1", "post2"),
}


def series(number, description, volumes=1, seconds=None, contrast=False, centre=(0, 0, 0), length=6, **fields):
    """The slices of one series, numbered a volume after another."""
    header = SeriesHeader(uid=f"{number}{description}", number=number, description=description, **_HEADER | fields)
    across, down = np.reshape(header.orientation, (2, 3))
    corner = centre - (across * header.size[1] + down * header.size[0]) * header.pixel_mm[0] / 2
    blank = dict.fromkeys(["frame", "temporal", "trigger_ms", "acquisition"]) | {"uid": "", "slope": 1, "intercept": 0}
    return [
        Slice(
            header=header,
            path=Path("exam", str(number), f"{index}.dcm"),
            position=tuple(corner + np.cross(across, down) * 2 * (index % length)),
            instance=index + 1,
            acquired_s=seconds,
            contrast=contrast,
            **blank,
        )
        for index in range(volumes * length)
    ]


def exam_of(*all_series):
    (exam,) = find_exams(itertools.chain(*all_series))
    return exam


def score_names(folder, half):
    """Counts of right, asked and wrong, and the names not right. `half` 0 is the one that the rules were written on."""
    results = [*_duke(folder, half), *_tcga(folder, half)]
    return Counter((source, verdict) for source, verdict, _ in results), [r for r in results if r[1] != "right"]


def _verdict(exam, slices, label):
    if exam.problem:
        return "asked"
    roles = tuple(
        r for r, v in zip(("pre", "post1", "post2"), exam.choice.phases, strict=True) if v.header == slices[0].header
    )
    return "right" if roles == _ROLES.get(label, ()) else "wrong"


def _rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def _duke(folder, half):
    """Each name among the most similar names of every other role, with nothing but names to tell them apart."""
    rows = [(row["SeriesDescription"], row["role"]) for row in _rows(folder / "duke_series_descriptions.csv")]
    for name, role in rows[half::2]:
        study = {role: name}
        for other in sorted({other for _, other in rows} - {role}):
            like = study.get("post_1", name)
            names = [text for text, its_role in rows if its_role == other and (half or (text, other) in rows[::2])]
            study[other] = max(names, key=lambda text: SequenceMatcher(None, text, like).ratio())
        numbers = random.Random(name).sample(range(1, 30), len(study))
        built = {key: series(number, text) for number, (key, text) in zip(numbers, study.items(), strict=True)}
        yield "Duke", _verdict(exam_of(*built.values()), built[role], role), (name, role, study)


def _tcga(folder, half):
    """Whole studies with their own headers. All series are given one centre, so position cannot help."""
    rows = _rows(folder / "tcga_brca_series.csv")
    patients = sorted({row["patient"] for row in rows})[half::2]
    usable = [
        row for row in rows if row["patient"] in patients and row["study_in_key"] == "1" and row["layout"] != "unknown"
    ]
    for key in sorted({(row["patient"], row["study"]) for row in usable}):
        built = [(row, _tcga_series(row)) for row in usable if (row["patient"], row["study"]) == key]
        exam = exam_of(*(slices for _, slices in built))
        for row, slices in built:
            if row["role"]:
                yield "TCGA", _verdict(exam, slices, row["role"]), (row["SeriesDescription"], row["role"], exam.problem)


def _tcga_series(row):
    time, size = row["AcquisitionTime"][:6].ljust(6, "0"), int(row["Rows"] or 256)
    return series(
        int(row["SeriesNumber"]),
        row["SeriesDescription"],
        _TCGA_VOLUMES.get(row["role"], int(row["NumberOfTemporalPositions"] or 1)),
        seconds=int(time[:2]) * 3600 + int(time[2:4]) * 60 + int(time[4:]),
        contrast=bool(row["ContrastBolusAgent"]),
        image_type=tuple(row["ImageType"].split("\\")),
        sequence=tuple(row["ScanningSequence"].split("\\")),
        fat_suppressed="FS" in row["ScanOptions"].split("\\"),
        size=(size, size),
        pixel_mm=(256 / size,) * 2,
        orientation=tuple(map(float, row["ImageOrientationPatient"].split("\\")))
        if row["ImageOrientationPatient"]
        else AXIAL,
        **{
            field: float(row[column] or 0)
            for field, column in (
                ("repetition_ms", "RepetitionTime"),
                ("echo_ms", "EchoTime"),
                ("flip_degrees", "FlipAngle"),
                ("thickness_mm", "SliceThickness"),
            )
        },
    )
