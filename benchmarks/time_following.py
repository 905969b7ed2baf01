"""Giving lesions their IDs and their response, at three sizes, to show that the time is linear."""

import json
import tempfile
import time
from collections.abc import Iterator
from itertools import count, cycle
from pathlib import Path

import bsgi
from bsgi.analysis.following.breasts import followed_breasts
from bsgi.analysis.following.response import response_rows
from bsgi.analysis.following.sites import Sites
from bsgi.analysis.store import StudyIndex, StudyRecord
from bsgi.cohorts import Journal
from bsgi.simulation import simulate_visits, write_dicom
from harness import Timing

PATIENTS = 15  # who are analysed; larger cohorts are copies of their results


def run() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        images, out = Path(scratch, "images"), Path(scratch, "out")
        for index in range(PATIENTS):
            for each in (view for visit in simulate_visits(3, index, (0.8, index % 2)) for view in visit):
                write_dicom(images / each.view.study / f"{each.view.source}.dcm", each, each.view.study)
        bsgi.analyze(images, out, steps="detect,segment", jobs=1)
        patients = [json.dumps(list(map(vars, records))) for records in StudyIndex.load(out).patients(out)]
        for views in (2500, 5000, 10_000):
            with Journal(Path(scratch, f"journal-{views}"), None) as journal:
                yield from timings(copies(patients, views), Sites(out, journal), views)


def copies(patients: list[str], views: int) -> Iterator[list[StudyRecord]]:
    """Each has checksums of its own, so that no copy finds its work in the journal."""
    for number, text in zip(count(), cycle(patients)):
        records = [StudyRecord(**fields) for fields in json.loads(text)]
        for record in records:
            record.files.update({name: f"{number}{checksum}" for name, checksum in record.files.items()})
        yield records
        if (views := views - sum(len(record.views) for record in records)) <= 0:
            return


def timings(patients: Iterator[list[StudyRecord]], sites: Sites, views: int) -> Iterator[Timing]:
    matching = responding = outlines = 0
    for records in patients:
        start = time.process_time()
        breasts = followed_breasts(records)
        matched = time.process_time()
        response_rows(breasts, sites)
        matching, responding = matching + matched - start, responding + time.process_time() - matched
        outlines += sum(len(record.lesions) for record in records)
    size = f"{views:,} simulated views at three visits, {outlines:,} outlines"
    yield Timing("Match lesions over views and visits", "Python", "warm", size, matching, note="CPU time")
    yield Timing("Their response, read from the images", "Python", "warm", size, responding, note="CPU time")
