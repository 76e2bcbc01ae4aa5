"""Every command and tabular estimator by the number of events, features and files; and reading beside bare libraries.

Fits are of a fixed, short length, so that what grows with the input shows.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import uproot
from common import command, header, options, row, simulated, timed

import heplearn as hl
from heplearn.events.write import write_table

SIZES = [
    (1000, 5, 1),
    (1000, 500, 1),
    (100_000, 5, 1),
    (100_000, 5, 1000),
    (100_000, 500, 1),
    (10**7, 5, 1),
    (10**7, 5, 1000),
]
TREES, NET, GAN = {"rounds": 30}, {"epochs": 1, "members": 1}, {"steps": 200}
MOST_REWEIGHTED = 10**6  # values; `reweight` has no short form


def write(folder: Path, events: int, features: int, files: int, suffix: str = "root") -> str:
    folder.mkdir()
    for i in range(files):
        size = min(events // files, 10**6)
        write_table(
            folder / f"{i}.{suffix}", (simulated(size, features, i + k) for k in range(events // files // size))
        )
    return f"{folder}/*.{suffix}"


def commands(folder: Path, events: int, features: int, count: int) -> None:
    files, run, gan = write(folder, events, features, count), folder / "run", folder / "gan"
    configs = {run: {"models": {"fisher": {}, "trees": TREES, "mlp": NET, "blend": {}}}, gan: {"models": {"gan": GAN}}}
    for out, keys in configs.items():
        out.with_suffix(".yaml").write_text(json.dumps({"samples": files, "label": "label"} | keys))
    quiet, scores = {"overwrite": True, "verbose": False}, folder / "scores.parquet"
    sides = [f"--{side}={files}" for side in ("source", "reference")] + [
        "--source-weight=label",
        "--reference-weight=1-label",
    ]
    work = {
        "inspect": (["inspect", files], None),
        "train": (["train", f"{run}.yaml", "-o", run], lambda: hl.train(f"{run}.yaml", run, **quiet)),
        "apply": (["apply", run, files, "-o", scores], lambda: hl.load(run).apply(files, scores, overwrite=True)),
        "export": (
            ["export", run, "-o", folder / "m.onnx"],
            lambda: hl.load(run).export(folder / "m.onnx", overwrite=True),
        ),
        "check": (["check", run, files, "-o", folder / "c"], lambda: hl.load(run).check(files, folder / "c", **quiet)),
        "explore": (["explore", files, "-o", folder / "e"], lambda: hl.explore(files, folder / "e", **quiet)),
        "reweight": (
            ["reweight", *sides, "-o", folder / "w"],
            lambda: hl.reweight(files, files, folder / "w", source_weight="label", reference_weight="1-label", **quiet),
        ),
        "train a GAN": (["train", f"{gan}.yaml", "-o", gan], lambda: hl.train(f"{gan}.yaml", gan, **quiet)),
        "generate": (["generate", gan, "-n", events, "-o", folder / "g.parquet"], lambda: hl.load(gan).sample(events)),
    }
    for name, (words, call) in work.items():
        if (count > 1 and name not in ("train", "apply", "check")) or (
            name == "reweight" and events * features > MOST_REWEIGHTED
        ):
            continue
        row([name, events, features, count, *command(*words), timed(call)[0] if call else ""])


def estimators(events: int, features: int) -> None:
    columns = simulated(events, features, 0)
    y, x = columns.pop("label"), np.column_stack(list(columns.values()))
    each = [
        hl.Perceptron(max_epochs=5),
        hl.LinearClassifier(),
        hl.LinearRegression(),
        hl.FisherDiscriminant(),
        hl.CutsClassifier(),
    ]
    each += [hl.LikelihoodClassifier(), hl.TreesClassifier(**TREES), hl.MLPClassifier(**NET), hl.PCA(3)]
    for one in each:
        use = one.transform if isinstance(one, hl.PCA) else one.predict
        row(
            [
                type(one).__name__,
                events,
                features,
                timed(lambda one=one: one.fit(x, y))[0],
                timed(lambda use=use: use(x))[0],
            ]
        )


def reading(folder: Path) -> None:
    header("Format", "Events", "Files", "`hl.read`: seconds", "Bare library", "Ratio")
    for suffix, events, count in [
        (suffix, *size) for suffix in ("root", "parquet") for size in ((4 * 10**6, 1), (10**6, 200))
    ]:
        own = folder / f"{suffix}{count}"
        files, paths = write(own, events, 28, count, suffix), sorted(own.iterdir())
        bare = (
            (lambda paths=paths: uproot.concatenate(paths, library="pd"))
            if suffix == "root"
            else lambda paths=paths: pq.read_table(paths).to_pandas()
        )
        ours, theirs = timed(lambda files=files: hl.read(files), 5)[0], timed(bare, 5)[0]
        row([suffix, events, count, ours, theirs, ours / theirs])


if __name__ == "__main__":
    settings = options(__doc__)
    warnings.filterwarnings("ignore", "The perceptron")
    cases = settings.only or ("reading", "estimators", *map(str, range(len(SIZES))))
    if "reading" in cases:
        reading(settings.scratch)
    if "estimators" in cases:
        header("Estimator", "Events", "Features", "Seconds to fit", "To predict")
        for size in (size for size in SIZES if size[2] == 1):
            estimators(*size[:2])
    header("Command", "Events", "Features", "Files", "Seconds", "Peak GB", "Seconds from Python")
    for number in (int(case) for case in cases if case.isdigit()):
        commands(settings.scratch / str(number), *SIZES[number])
