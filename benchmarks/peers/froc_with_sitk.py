"""A FROC curve as a researcher would script it: python froc_with_sitk.py FOLDER."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import SimpleITK as sitk

folder = Path(sys.argv[1])
marks = dict(list(pd.read_csv(folder / "results" / "lesions.csv").groupby("source")))
cases = pd.read_csv(folder / "cases.csv", keep_default_na=False)
found, false = [], []
for case in cases.itertuples():
    truth = sitk.GetArrayFromImage(sitk.ReadImage(folder / case.mask)) if case.mask else np.zeros(1)
    best = dict.fromkeys(np.unique(truth[truth > 0]), -1.0)
    for mark in marks[case.image].itertuples() if case.image in marks else ():
        drawn = sitk.GetArrayFromImage(sitk.ReadImage(folder / "results" / mark.mask)) > 0
        hits = [label for label in best if (drawn & (truth == label)).sum() >= 0.1 * (drawn | (truth == label)).sum()]
        best |= {label: max(best[label], mark.score) for label in hits}
        false += [] if hits else [mark.score]
    found += best.values()
cuts = np.linspace(0, 1, 200)[:, None]
plt.plot((np.array(false) >= cuts).sum(axis=1) / len(cases), (np.array(found) >= cuts).mean(axis=1))
plt.savefig(folder / "froc.svg")
