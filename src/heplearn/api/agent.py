"""A reinforcement-learning agent in Python."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from heplearn.api.folders import RUN, Output, PathLike
from heplearn.control.options import Options
from heplearn.control.policy import Evaluation, Policy, evaluate
from heplearn.control.training import Training, copies_to_test, train
from heplearn.control.worlds import Spaces, Worlds, flat_mask, spaces
from heplearn.errors import InputError
from heplearn.events.inputs import Feature
from heplearn.program import Program, inputs
from heplearn.report import agent_page
from heplearn.run.folder import damaged
from heplearn.run.json_file import jsonable
from heplearn.run.provenance import write_provenance
from heplearn.run.store import open_run, save_trained
from heplearn.run.trained import Parts, StoredModel, Trained
from heplearn.sections import validated

_MEANING = "the policy's outputs, and then the value of the state"


class Agent:
    """Learns to act in a Gymnasium environment, by PPO. docs/agents.md lists the options."""

    def __init__(self, **options: Any) -> None:
        self.options = validated(Options, options, "agent")
        self._environment: Any = None
        self._training: Training | None = None
        self._worlds: Worlds | None = None

    def __repr__(self) -> str:
        return f"<heplearn agent: {self._training.name if self._training else 'not trained'}>"

    def fit(
        self, environment: Any, out: PathLike | None = None, *, overwrite: bool = False, verbose: bool = False
    ) -> Self:
        """Train on an id, an environment, or a function that makes one. With `out`, save the run there."""

        def work(log: Any) -> Training:
            log.begin("Training", 100)
            self._training, self._environment, self._worlds = (
                train(environment, self.options, log.advance),
                environment,
                None,
            )
            return self._training

        if (diverged := self._report(work, out, overwrite, verbose).progress.diverged) and not verbose:
            warnings.warn(diverged, RuntimeWarning, stacklevel=2)
        return self

    def save(self, out: PathLike, *, overwrite: bool = False) -> None:
        """Write the policy, its figures and its report."""
        self._report(lambda _: self._result, out, overwrite, False)

    def _report(
        self, work: Callable[[Any], Training], out: PathLike | None, overwrite: bool, verbose: bool
    ) -> Training:
        def write(_: Training, folder: Path) -> None:
            save_trained(self._trained(), folder)
            write_provenance(folder, [])

        return Output(out, RUN, overwrite, verbose).reported(work, agent_page.page, write)[0]

    @property
    def _result(self) -> Training:
        if self._training is None:
            raise InputError("the agent is not trained. Call `fit` first.")
        return self._training

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return jsonable(self._result.metrics()) | {"verdict": agent_page.verdict(self._result)}

    def _repr_html_(self) -> str | None:
        from heplearn.report.notebook import run_html

        return run_html(self.metrics) if self._training else None

    def plots(self, style: str | None = None) -> dict[str, Any]:
        """Return the report's plots by name, as Matplotlib figures."""
        return agent_page.page(self._result).figures(style)

    def _trained(self) -> Trained:
        result, width = self._result, self._result.policy.spaces.observations
        program = Program.of(result.policy.program(inputs(width).filled(0.0)))
        return Trained.plain(
            "control",
            [Feature(name, name) for name in map("observation[{}]".format, range(width))],
            [*map("output[{}]".format, range(program.output.width - 1)), "value"],
            {"policy": StoredModel("ppo", _MEANING, None, width, lambda: Parts([program]))},
            arrays={
                "reference": result.test.observations,
                "returns": result.test.returns,
                "lengths": result.test.lengths,
            },
            facts=jsonable({"spaces": asdict(result.policy.spaces), **result.facts()}),
        )

    @classmethod
    def load(cls, run: PathLike) -> "Agent":
        """Open a saved agent. It holds only data, so no code in it can run."""
        trained = open_run(Path(run))[0]
        if trained.task != "control":
            raise InputError(f"{run} is not the run of an agent.")
        with damaged(Path(run)):
            facts, arrays = trained.facts, trained.arrays
            agent = cls(**facts["options"])
            policy = Policy(trained.model(None).programs[0], Spaces(**facts["spaces"]), agent.options.discount)
            test = Evaluation(arrays["returns"], arrays["lengths"], facts["cut_short"], arrays["reference"])
            agent._training = Training.from_facts(facts, agent.options, policy, test)
        # Gymnasium imports the module before a colon, which a stored name must not be able to ask for.
        agent._environment = None if ":" in (name := facts["environment"] or ":") else name
        return agent

    def export(self, path: PathLike, *, overwrite: bool = False) -> str:
        """Write the policy as .onnx or .hpp if it agrees with Python. Return a sentence on how it was checked."""
        from heplearn.export import export_model

        return export_model(self._trained(), None, Path(path), overwrite)

    def _open(self, environment: Any, count: int) -> Worlds:
        if environment is None and self._environment is None:
            raise InputError(
                "a saved agent knows only a plainly registered environment. Pass this one as `environment`."
            )
        own = environment is None or environment == self._result.name
        return Worlds(environment or self._environment, count, self.options.environment_options if own else {})

    def evaluate(self, environment: Any = None, *, episodes: int = 100, plan: int = 0, seed: int = 0) -> Evaluation:
        """Play fresh episodes without exploring. `plan` is the number of moves to look ahead."""
        if episodes < 1 or plan < 0:
            raise InputError("`episodes` must be 1 or more, and `plan` 0 or more.")
        with closing(self._open(environment, copies_to_test(episodes))) as worlds:
            return evaluate(self._result.policy, worlds, episodes, seed, self.options.episode_limit, plan)

    def act(self, observation: Any, mask: ArrayLike | None = None, *, plan: int = 0, environment: Any = None) -> Any:
        """Return the best action for one observation. `mask` is the environment's `info["action_mask"]`."""
        policy = self._result.policy
        width, is_flat = policy.spaces.actions.width, isinstance(observation, np.ndarray | list)
        is_flat = is_flat and np.size(observation) == policy.spaces.observations
        allowed = np.ones((1, width), bool) if mask is None else flat_mask(mask, width)[None]
        if (plan or not is_flat) and (self._worlds is None or environment is not None):
            self._worlds = self._open(environment, 1)
        worlds: Any = self._worlds
        flat = np.ravel(observation) if is_flat else spaces.flatten(worlds.observation_space, observation)
        seen = np.asarray(flat, np.float32)[None], allowed
        return (policy.plan(worlds, *seen, plan) if plan else policy.act(*seen))[0]
