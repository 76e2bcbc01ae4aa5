"""Noughts and crosses against a player who moves at random."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from heplearn.arrays import Array

_SQUARES = np.arange(9).reshape(3, 3)
_LINES = np.eye(9, dtype=np.int8)[[*_SQUARES, *_SQUARES.T, [0, 4, 8], [2, 4, 6]]].sum(axis=1)
_OWN, _OTHER = 0, 1


class TicTacToe(gymnasium.Env[Array, Any]):
    """The observation marks the agent's nine squares, then the other player's. Either may start.

    The only rewards are 1 for a win and −1 for a loss. `info["action_mask"]` marks the free squares, and a move to
    any other loses.
    """

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.MultiBinary((2, 9))
        self.action_space = gymnasium.spaces.Discrete(9)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._board = np.zeros((2, 9), np.int8)
        if self.np_random.random() < 0.5:
            self._board[_OTHER, self.np_random.integers(9)] = 1
        return self._board.copy(), {"action_mask": _free(self._board)}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._board, reward, is_over = _moved(self._board, _OWN, action)
        if not is_over:
            replies = np.flatnonzero(_free(self._board))
            self._board, reward, is_over = _moved(self._board, _OTHER, replies[self.np_random.integers(len(replies))])
        return self._board.copy(), reward, is_over, False, {"action_mask": _free(self._board)}

    def outcomes(self, observation: Array, action: int) -> Iterator[tuple[float, Array, float, bool, Array]]:
        """Yield all that a move may lead to: probability, observation, reward, whether it ends, and action mask."""
        board, reward, is_over = _moved(observation, _OWN, action)
        results = (
            [(board, reward, is_over)] if is_over else [_moved(board, _OTHER, i) for i in _free(board).nonzero()[0]]
        )
        return ((1 / len(results), *result, _free(result[0])) for result in results)


def _free(board: Array) -> Array:
    return 1 - board[_OWN] - board[_OTHER]


def _moved(board: Array, player: int, square: Any) -> tuple[Array, float, bool]:
    if not _free(board)[square]:
        return board, -1.0, True
    board = board.copy()
    board[player, square] = 1
    if 3 in (_LINES @ board[player]).tolist():
        return board, 1.0 if player == _OWN else -1.0, True
    return board, 0.0, np.count_nonzero(board) == 9
