from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import heplearn
from heplearn.cli.options import Overwrite, Seed, Threads
from heplearn.errors import InputError
from heplearn.reads import protect, recording_reads


@recording_reads()
def agent(
    environment: Annotated[str, Argument(metavar="ENV", help="A Gymnasium id, such as CartPole-v1 or module:Name-v0.")],
    out: Annotated[Path | None, Option("--out", "-o", metavar="RUN", help="The folder to write the run to.")] = None,
    steps: Annotated[int | None, Option(help="The most steps to train for.")] = None,
    goal: Annotated[str | None, Option(help="Stop at this mean return; null for never.")] = None,
    episodes: Annotated[int | None, Option(help="The number of fresh episodes to test on.")] = None,
    config: Annotated[Path | None, Option(metavar="OPTIONS.yaml", help="A file of further options.")] = None,
    policy: Annotated[Path | None, Option(metavar="RUN", help="Test this saved agent, and train none.")] = None,
    plan: Annotated[int, Option(help="With --policy, the number of moves to look ahead.")] = 0,
    seed: Seed = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Train an agent by reinforcement learning, or test a saved one."""
    from heplearn.report.agent_page import in_words
    from heplearn.run.yaml_file import read_section

    if policy and not (out or steps or goal or config):
        tested = heplearn.Agent.load(policy).evaluate(environment, episodes=episodes or 100, plan=plan, seed=seed or 0)
        print(in_words(tested))
        return
    if policy or plan or not out:
        raise InputError(
            "give -o RUN to train, or else --policy RUN, with only --plan, --episodes and --seed, to test."
        )
    given = {"steps": steps, "goal": goal, "episodes": episodes, "seed": seed}
    options: dict[str, Any] = read_section(config) if config else {}
    protect([config] if config else [])
    options |= {key: None if value == "null" else value for key, value in given.items() if value is not None}
    trained = heplearn.Agent(**options).fit(environment, out, overwrite=overwrite, verbose=True)
    print(f"Report: {out / 'report.html'}")
    if trained.metrics["diverged"]:
        raise Exit(1)
