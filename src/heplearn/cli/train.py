from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import heplearn
from heplearn.cli.options import (
    Cut,
    EventId,
    Exclude,
    Features,
    Missing,
    Overwrite,
    RunOut,
    Scheduler,
    Seed,
    Spectators,
    Threads,
    Tree,
    Unblind,
    Weight,
    Workers,
    event_id_key,
    split_list,
)
from heplearn.errors import InputError

Text = str | None
Texts = list[str] | None


def train(
    out: RunOut,
    files: Annotated[Texts, Argument(metavar="[STUDY.yaml | FILE...]", help="A config, or event files.")] = None,
    signal: Annotated[Texts, Option(help="A signal file; with --label, the label that is signal.")] = None,
    background: Annotated[Texts, Option(help="A background file. Repeat it for more samples.")] = None,
    label: Annotated[Text, Option(help="The column of class labels.")] = None,
    target: Annotated[Texts, Option(help="The column to predict, for regression.")] = None,
    task: Annotated[Text, Option(help="`generation` to train a GAN; otherwise it follows from the options.")] = None,
    conditions: Annotated[Texts, Option(help="Columns that a GAN is given, and does not generate.")] = None,
    features: Features = None,
    exclude: Exclude = None,
    spectators: Spectators = None,
    weight: Weight = None,
    signal_weight: Annotated[Text, Option(help="The weight of the --signal files alone.")] = None,
    background_weight: Annotated[Text, Option(help="The weight of the --background files alone.")] = None,
    cut: Cut = None,
    missing: Missing = None,
    event_id: EventId = None,
    models: Annotated[Texts, Option(help="Model types, separated by commas.")] = None,
    tree: Tree = None,
    seed: Seed = None,
    unblind: Unblind = False,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoints of a study that was stopped.")] = False,
    memory: Annotated[Text, Option(metavar="SIZE", help="The memory to stay within, such as 2GB.")] = None,
    style: Annotated[Text, Option(help="An experiment's style for the plots, such as ATLAS or CMS.")] = None,
    data_parallel: Annotated[bool, Option("--data-parallel", help="Train each net on all devices.")] = False,
    coordinator: Annotated[
        Text, Option(metavar="HOST:PORT", help="Train each net on the devices of several processes.")
    ] = None,
    processes: Annotated[int | None, Option(help="With --coordinator, their number.")] = None,
    rank: Annotated[int | None, Option(help="With --coordinator, this one's number, from 0.")] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Train and compare models, and write a run with its report."""
    lists = {"target": target, "features": features, "exclude": exclude, "spectators": spectators}
    lists |= {"conditions": conditions, "missing": missing, "models": models, "signal": signal if files else None}
    given = {"task": task, "label": label, "weight": weight, "cut": cut, "seed": seed}
    keys: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    keys |= {key: split_list(values) for key, values in lists.items() if values}
    keys |= event_id_key(event_id)
    if files and (background or signal_weight or background_weight):
        raise InputError("give each file with --signal or --background, and quote a glob, as in --signal 's*.root'.")
    config: Any
    if files and files[0].lower().endswith((".yaml", ".yml")):
        if keys or tree or len(files) > 1:
            raise InputError(f"{files[0]} is a config, so it goes alone. Write the other settings into it.")
        config = files[0]
    elif files:
        config = {"samples": [{"files": files, "tree": tree}], **keys}
    elif signal and background:
        sides = {"signal": (signal, signal_weight), "background": (background, background_weight)}
        samples = [_sample(side, own, spec, tree, weight) for side, (own, weight) in sides.items() for spec in own]
        config = {"samples": samples, **keys}
    else:
        raise InputError("give a config, or --signal and --background, or a file with --label or --target.")
    with heplearn.data_parallel(coordinator, processes, rank) if data_parallel or coordinator else nullcontext():
        run = heplearn.train(
            config,
            out,
            unblind=unblind,
            resume=resume,
            memory=memory,
            style=style,
            scheduler=scheduler,
            workers=workers,
            overwrite=overwrite,
        )
    print(f"Report: {out / 'report.html'}")
    if run.metrics.get("diverged"):
        raise Exit(1)


def _sample(label: str, specs: list[str], spec: str, tree: Text, weight: Text) -> dict[str, Any]:
    """A side's only file is named after the side, and several after themselves."""
    names = [Path(one).name for one in specs]
    name = label if len(specs) == 1 else Path(spec).name if len(set(names)) == len(names) else spec
    return {"name": name, "label": label, "files": spec, "tree": tree, "weight": weight}
