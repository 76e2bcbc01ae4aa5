"""Two Gymnasium environments. Importing this package registers them."""

from heplearn.errors import needs_extra

with needs_extra("agent", "reinforcement learning"):
    import gymnasium

gymnasium.register("heplearn/BeamLine-v0", "heplearn.environments.beam_line:BeamLine", max_episode_steps=5)
gymnasium.register("heplearn/TicTacToe-v0", "heplearn.environments.tic_tac_toe:TicTacToe")
