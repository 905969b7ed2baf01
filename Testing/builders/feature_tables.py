"""Feature tables with a known answer, for training classifiers."""

import numpy as np

from bsgi.tables import write_table

QUICK = ("--repeats", 1, "--permutations", 39)


def feature_columns(patients=60, features=12, shift=0.0, seed=0, positive_share=0.5):
    """Noise, but for `f1`, whose class means lie `shift` apart."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(patients) < positive_share * patients).astype(int)
    x = rng.normal(size=(patients, features))
    x[:, 1] += shift * labels
    ids = [f"P{number:03d}" for number in range(patients)]
    return {"patient": ids, "ER": labels, **{f"f{number}": column for number, column in enumerate(x.T)}}


def site_columns(shares, each=60, shift=2.0, effects=1.0, seed=0):
    """`shares` has each scanner's share of positives. A scanner shifts and stretches the features, always alike."""
    parts = []
    for number, (name, share) in enumerate(shares.items()):
        columns = feature_columns(each, shift=shift, seed=[seed, number], positive_share=share)
        own = np.random.default_rng(list(name.encode()))
        for feature in (key for key in columns if key[0] == "f"):
            columns[feature] = columns[feature] * np.exp(effects * own.normal(0, 0.4)) + effects * own.normal(0, 1.5)
        parts.append(columns | {"patient": [f"{name}{seed}-{n}" for n in range(each)], "scanner": [name] * each})
    return {key: [value for part in parts for value in part[key]] for key in parts[0]}


def near_copies(columns, copies=8, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    repeated = {name: np.repeat(values, copies) for name, values in columns.items()}
    return {
        name: values + rng.normal(0, noise, len(values)) if values.dtype == float else values
        for name, values in repeated.items()
    }


def write_columns(path, columns):
    write_table(path, (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)))
    return path
