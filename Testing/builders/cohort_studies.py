"""Simulated studies on disk, and ways to look at a results folder."""

import csv

from bsgi.simulation import simulate_patient
from bsgi.simulation.dicom import write_dicom

TABLES = ("views.csv", "projections.csv", "breasts.csv", "lesions.csv")


def write_cohort(folder, patients, seed=2, camera="ge", first=0):
    """One folder a patient, with four DICOM files each. Returns the files."""
    paths = []
    for index in range(first, first + patients):
        for simulated in simulate_patient(seed, index, camera=camera):
            paths.append(folder / f"p{index:05d}" / f"{simulated.view.side}{simulated.view.view}.dcm")
            write_dicom(paths[-1], simulated, f"{seed} {index}")
    return paths


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def tables_of(out):
    return {name: (out / name).read_bytes() for name in TABLES}


def written_at(out):
    """When each study was last analysed."""
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("studies/*/study.json")}
