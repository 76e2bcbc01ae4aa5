"""A beam in one plane of a focusing-defocusing line whose quadrupoles are misaligned."""

from typing import Any

import gymnasium
import numpy as np

from heplearn.arrays import Array

_SPACING, _FOCAL_LENGTH = 2.0, 1.6  # metres
_MISALIGNMENT = 0.3  # mm
_STRONGEST_KICK = 0.5  # mrad in one step
_APERTURE = 100.0  # mm


class BeamLine(gymnasium.Env[Array, Array]):
    """Each episode has new misalignments. A monitor follows each quadrupole, and a corrector every third.

    The observation is the monitors' readings in mm, an action changes each corrector's kick, and the reward is
    minus the RMS reading. `info` has that `rms`, and `best_rms`, the lowest that any kicks could give.
    """

    def __init__(self, quadrupoles: int = 12) -> None:
        self._strengths = (-1.0) ** np.arange(quadrupoles) / _FOCAL_LENGTH
        self._by_kick = self._track(np.eye(quadrupoles))
        self.response = self._by_kick[:, ::3]
        """Millimetres at each monitor for a milliradian at each corrector."""
        self._correction = self.response @ np.linalg.pinv(self.response)
        self.observation_space = gymnasium.spaces.Box(-_APERTURE, _APERTURE, (quadrupoles,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, self.response.shape[1:], np.float32)

    def _track(self, kicks: Array) -> Array:
        """Return the positions after each thin lens and drift, for a kick at each lens."""
        position, angle, readings = 0 * kicks[0], 0 * kicks[0], []
        for strength, kick in zip(self._strengths, kicks, strict=True):
            angle = angle - strength * position + kick
            position = position + _SPACING * angle
            readings.append(position)
        return np.array(readings)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        offsets = self.np_random.normal(0, _MISALIGNMENT, len(self._strengths))
        self._orbit = self._by_kick @ (self._strengths * offsets)
        self._best = _rms(self._orbit - self._correction @ self._orbit)
        return self._seen()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._orbit = self._orbit + self.response @ (_STRONGEST_KICK * np.clip(action, -1, 1))
        readings, info = self._seen()
        return readings, -info["rms"], False, False, info

    def _seen(self) -> tuple[Array, dict[str, Any]]:
        readings = self._orbit.clip(-_APERTURE, _APERTURE).astype(np.float32)
        return readings, {"rms": _rms(self._orbit), "best_rms": self._best}


def _rms(orbit: Array) -> float:
    return float(orbit @ orbit / len(orbit)) ** 0.5
