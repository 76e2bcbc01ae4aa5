import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
from conftest import command
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose
from scipy import stats

import heplearn as hl
from heplearn.control import training
from heplearn.control.actions import Amounts, Choices
from heplearn.control.policy import Evaluation

BEAM, GAME = "heplearn/BeamLine-v0", "heplearn/TicTacToe-v0"


class Counting(gymnasium.Env):
    """Pays 1 a step, and ends after three steps that look alike."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, ending="terminated", spoilt_after=np.inf):
        self.ending, self.left = ending, spoilt_after

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, "f4"), {}

    def step(self, action):
        assert self.steps < 3 or self.ending == "never"
        self.steps, self.left = self.steps + 1, self.left - 1
        ends = [self.steps == 3 and self.ending == how for how in ("terminated", "truncated")]
        return np.zeros(1, "f4"), 1.0 if self.left > 0 else np.nan, *ends, {}


class Matching(gymnasium.Env):
    """One step, which pays for the action that the observation names."""

    observation_space = spaces.Dict({"which": spaces.Discrete(2), "noise": spaces.Box(-1, 1, (2,))})

    def __init__(self, action_space, answers):
        self.action_space, self.answers = action_space, np.array(answers)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"which": self.np_random.integers(2), "noise": self.np_random.uniform(-1, 1, 2).astype("f4")}
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.seen, -float(np.abs(action - self.answers[self.seen["which"]]).sum()), True, False, {}


@pytest.mark.parametrize("name", [BEAM, GAME])
def test_environments_pass_the_checker(name):
    check_env(gymnasium.make(name).unwrapped)


def test_the_beam_follows_transfer_matrices_and_knows_its_least_squares_optimum():
    env = gymnasium.make(BEAM).unwrapped
    ray, readings = np.array([0.0, 1.0]), []
    for i in range(12):
        ray = np.array([[1, 2], [0, 1]]) @ np.array([[1, 0], [-((-1) ** i) / 1.6, 1]]) @ ray
        readings.append(ray[0])
    assert_allclose(env.response[:, 0], readings)
    orbit, info = env.reset(seed=0)
    kicks = np.linalg.lstsq(env.response, -orbit)[0]
    for _ in range(10):
        after = env.step(kicks / 0.5 / 10)[4]
    assert after["rms"] == pytest.approx(info["best_rms"]) and info["best_rms"] < info["rms"]


def test_the_games_outcomes_are_those_that_it_plays():
    env = gymnasium.make(GAME).unwrapped
    board = np.int8([[1, 1, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0, 0, 0]])
    expected = {
        action: sum(p * reward for p, _, reward, _, _ in env.outcomes(board, action)) for action in (2, 5, 8, 0)
    }
    assert expected == {2: 1, 5: 0, 8: -0.25, 0: -1}
    env.reset(seed=0)
    rewards = [setattr(env, "_board", board) or env.step(8)[1] for _ in range(2000)]
    assert np.mean(rewards) == pytest.approx(-0.25, abs=0.03)


def test_densities_of_actions_match_scipy():
    outputs, mask = np.array([[0.3, -1.0, 2.0, 0.5, 0.1]]), np.array([[1, 1, 0, 1, 1]], bool)
    log, entropy = Choices((3, 2)).log_density_and_entropy(outputs, None, mask, np.array([[0, 1, 0, 1, 0]]))
    first, second = (np.exp(own) / np.exp(own).sum() for own in ([0.3, -1.0], [0.5, 0.1]))
    assert_allclose([log[0], entropy[0]], [np.log(first[1] * second[0]), stats.entropy(first) + stats.entropy(second)])
    log, entropy = Amounts((-1,) * 5, (1,) * 5).log_density_and_entropy(outputs, np.full(5, -0.7), mask, 2 * outputs)
    normal = stats.norm(outputs, np.exp(-0.7))
    assert_allclose([log[0], entropy[0]], [normal.logpdf(2 * outputs).sum(), normal.entropy().sum()])


@pytest.mark.parametrize(("ending", "value"), [("truncated", 1 / (1 - 0.8)), ("terminated", 1 / (1 - 0.8 * 2 / 3))])
def test_a_truncated_episode_goes_on_in_value_and_resets_are_not_learnt(ending, value):
    agent = hl.Agent(steps=30_000, discount=0.8, trace_decay=0.0).fit(Counting(ending))
    assert agent._result.policy.program.run(np.zeros((1, 1), "f4"))[0, -1] == pytest.approx(value, rel=0.03)
    assert agent.metrics["mean_return"] == agent.metrics["mean_length"] == 3


def test_an_endless_episode_is_stopped_and_said_to_be():
    metrics = hl.Agent(steps=1000, episode_limit=7, episodes=45).fit(lambda: Counting("never")).metrics
    assert (metrics["mean_return"], metrics["cut_short"], metrics["episodes"]) == (7, 45, 45)


@pytest.mark.parametrize(
    ("space", "answers"),
    [
        (spaces.Discrete(3, start=-1), [-1, 1]),
        (spaces.MultiDiscrete([2, 4], start=[5, 0]), [[5, 3], [6, 1]]),
        (spaces.MultiBinary(2), [[0, 1], [1, 1]]),
        (spaces.Box(np.float32([[0, -20]]), np.float32([[1, 0]])), [[[0.8, -4]], [[0.3, -15]]]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_kind_of_action_is_learnt_saved_and_exported(space, answers, tmp_path):
    hl.Agent(steps=30_000).fit(Matching(space, answers), tmp_path / "run")
    agent, env = hl.Agent.load(tmp_path / "run"), Matching(space, answers)
    for which in (0, 1):
        assert_allclose(
            agent.act({"which": which, "noise": np.zeros(2, "f4")}, environment=env), answers[which], rtol=0.15
        )
    hl.load(tmp_path / "run").export(tmp_path / "p.onnx")
    seen = np.float32([0, 0, 0, 1])
    (result,) = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(None, {"observation": seen[None]})
    if isinstance(space, spaces.Box):
        assert_allclose(result, agent.act(seen), rtol=1e-4)
    elif isinstance(space, spaces.Discrete):
        assert result.argmax() - 1 == agent.act(seen)
    with pytest.raises(hl.InputError, match="other observations or actions"):
        agent.evaluate("CartPole-v1")


def test_cartpole_from_the_command_line(tmp_path):
    done = command("agent", "CartPole-v1", "-o", tmp_path / "run")
    assert "goal of 475 is met" in done.stdout, done.stderr
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["mean_return"] >= 475
    assert "Return against steps" in (tmp_path / "run" / "report.html").read_text()
    assert (
        "on 5 fresh episodes" in command("agent", "CartPole-v1", "--policy", tmp_path / "run", "--episodes", 5).stdout
    )
    assert "Did you mean" in command("agent", "CartPol-v1", "-o", tmp_path / "other").stderr


def test_the_beam_is_steered_close_to_the_optimum():
    agent, env, finals = hl.Agent(steps=100_000).fit(BEAM), gymnasium.make(BEAM), []
    for seed in range(100):
        readings, info = env.reset(seed=seed)
        for _ in range(5):
            readings, _, _, _, info = env.step(agent.act(readings))
        finals.append([info["rms"], info["best_rms"]])
    assert np.divide(*np.mean(finals, axis=0)) < 1.2


def test_masks_are_obeyed_and_planning_beats_a_briefly_trained_policy():
    agent, env = hl.Agent(steps=15_000).fit(GAME), gymnasium.make(GAME)
    assert all(agent.act(env.reset(seed=0)[0], np.arange(9) == only) == only for only in range(9))
    plain, planned = (agent.evaluate(episodes=300, plan=depth) for depth in (0, 1))
    assert isinstance(plain, Evaluation) and np.mean(planned.returns < 0) < 0.5 * np.mean(plain.returns < 0)
    board = np.int8([[1, 0, 0, 0, 0, 0, 0, 0, 1], [0, 0, 0, 1, 1, 0, 0, 0, 0]])
    assert agent.act(board, 1 - board.sum(axis=0), plan=3) == 5  # the only move that cannot lose


def test_divergence_keeps_the_last_good_policy():
    with pytest.warns(RuntimeWarning, match="not finite.*is kept"):
        options = {"steps": 200_000, "episodes": 20, "copies": 1, "rollout": 1500}
        agent = hl.Agent(**options).fit(iter([Counting(spoilt_after=2000), *(Counting() for _ in range(40))]).__next__)
    assert agent.metrics["kept"] == 1500 and agent.metrics["mean_return"] == 3
    with pytest.raises(hl.InputError, match="diverged"):
        hl.Agent(learning_rate=1e12).fit(BEAM)


def test_a_stored_name_cannot_import_a_module(tmp_path):
    hl.Agent(steps=1, episodes=2).fit(f"heplearn.environments:{BEAM}", tmp_path / "run")
    with pytest.raises(hl.InputError, match="Pass this one"):
        hl.Agent.load(tmp_path / "run").evaluate()


def test_a_lucky_check_does_not_stop_training(monkeypatch):
    """One episode in 50 fails, which puts the mean below the goal, and the first check sees no failure."""
    counts = []

    def evaluate(policy, worlds, episodes, *_):
        counts.append(episodes)
        return Evaluation(
            np.where(np.arange(episodes) % 50 == 49, -2000.0, -80), np.full(episodes, 500), 0, np.empty(0)
        )

    monkeypatch.setattr(training, "evaluate", evaluate)
    metrics = hl.Agent(steps=4096, goal=-100).fit(Counting("terminated")).metrics
    assert counts[:2] == [20, 300] and metrics["steps"] == 4096
    assert "not met" in metrics["verdict"][2] and "still rising" not in metrics["verdict"][2]
