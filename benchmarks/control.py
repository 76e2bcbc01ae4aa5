"""The default agent on four environments, and on CartPole beside Stable-Baselines3, as whole processes."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
from common import command, header, options, row, timed

import heplearn as hl

SEEDS = range(5)
# The tuned settings of RL Baselines3 Zoo. As ours, it stops at the goal and is then tested on 100 episodes.
PEER = """
import sys, torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
torch.set_num_threads(1)
seed = int(sys.argv[1])
worlds, others = make_vec_env("CartPole-v1", 8, seed), make_vec_env("CartPole-v1", 10, seed + 100)
model = PPO("MlpPolicy", worlds, n_steps=32, batch_size=256, gae_lambda=0.8, gamma=0.98, n_epochs=20, ent_coef=0.0,
            learning_rate=lambda left: 1e-3 * left, clip_range=lambda left: 0.2 * left, seed=seed)
stop = StopTrainingOnRewardThreshold(475)
model.learn(100_000, EvalCallback(others, stop, n_eval_episodes=10, eval_freq=256, verbose=0))
print(model.num_timesteps, evaluate_policy(model, make_vec_env("CartPole-v1", 100, seed + 200), 100)[0])
"""


def beam_ratio(agent: hl.Agent) -> float:
    line, finals = gymnasium.make("heplearn/BeamLine-v0"), []
    for seed in range(300):
        (readings, info), is_over = line.reset(seed=seed), False
        while not is_over:
            readings, _, _, is_over, info = line.step(agent.act(readings))
        finals.append([info["rms"], info["best_rms"]])
    return float(np.divide(*np.mean(finals, axis=0)))


if __name__ == "__main__":
    settings = options(__doc__)
    cases = settings.only or ("cartpole", "others")
    if "cartpole" in cases:
        header("Seed", "Seconds", "Steps", "Return", "Stable-Baselines3: seconds", "Steps", "Return", "Ratio")
        cache = {"XDG_CACHE_HOME": str(settings.scratch)}
        for number, seed in enumerate([SEEDS[0], *SEEDS]):
            ours = command("agent", "CartPole-v1", "-o", settings.scratch / str(number), "--seed", seed, **cache)[0]
            found = json.loads((settings.scratch / str(number) / "metrics.json").read_text())
            theirs, said = timed(lambda seed=seed: subprocess.check_output([sys.executable, "-c", PEER, str(seed)]))
            name = f"{seed}" if number else f"{seed}, empty JAX cache"
            row([name, ours, found["steps"], found["mean_return"], theirs, *map(float, said.split()), theirs / ours])
    if "others" in cases:
        header("Seed", "Pendulum's return", "Beam RMS / optimum", "Games lost", "Planning 2 moves", "Seconds each")
        for seed in SEEDS:
            names = "Pendulum-v1", "heplearn/BeamLine-v0", "heplearn/TicTacToe-v0"
            pendulum, beam, game = agents = [hl.Agent(seed=seed).fit(name) for name in names]
            lost = [np.mean(game.evaluate(episodes=n, plan=plan).returns < 0) for n, plan in ((5000, 0), (1000, 2))]
            seconds = np.mean([agent.metrics["seconds"] for agent in agents])
            row([seed, pendulum.metrics["mean_return"], beam_ratio(beam), *lost, seconds])
