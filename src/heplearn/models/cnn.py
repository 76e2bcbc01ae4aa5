"""Convolutional networks on the compiled training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.images import Images, compact
from heplearn.events.inputs import Data
from heplearn.models.base import Classifier, Regressor
from heplearn.models.losses import ClassLoss, RegressionLoss
from heplearn.models.options import AUTO, Auto, Count, settled
from heplearn.models.problem import Problem
from heplearn.models.structured import Structured

_WHOLE = Annotated[int, Field(ge=0)]
_SCALING_PIXELS = 1 << 22


@dataclass(eq=False, repr=False, kw_only=True)
class _CNN(Structured):
    channels: Annotated[Sequence[Count], Field(min_length=1)] | Auto = AUTO
    kernel: Count | Sequence[Count] | Auto = AUTO
    stride: Count | Sequence[Count] | Auto = AUTO
    padding: Literal["same", "valid"] = "same"
    pooling: Literal["max", "average"] | None = "max"
    residual: _WHOLE = 0
    hidden: Sequence[Count] = (128,)
    views: bool = False
    flips: Literal["horizontal", "vertical", "both"] | None = None
    shift: _WHOLE = 0

    def _as_data(self, X: Any) -> Data:
        pixels = np.asarray(X)
        if pixels.ndim not in (3, 4) or pixels.dtype.kind not in "biuf":
            raise InputError(f"Images must be numbers of shape N × H × W or N × H × W × C, not {pixels.shape}.")
        pixels = compact(pixels if pixels.ndim == 4 else pixels[..., None])
        return Data(np.empty((len(pixels), 0), np.float32), Images(pixels.shape[1:], pixels))

    def _stages(self, side: int) -> list[list[int]]:
        """A large image is first read in coarse steps; then each stage halves it, down to about 4 pixels."""
        first_stride = 1 if side <= 48 else 2 if side <= 128 else 4
        halvings = int(np.clip(np.round(np.log2(side / first_stride / 4)), 1, 5))
        channels = settled(self.channels, [32, 64, 128, 128, 128][:halvings])

        def each(option: Any, first: int, rest: int, name: str) -> list[int]:
            values = settled(option, [first] + [rest] * (len(channels) - 1))
            if not isinstance(values, int) and len(values) != len(channels):
                raise InputError(f"`{name}` needs one number, or one for each of the {len(channels)} convolutions.")
            return [values] * len(channels) if isinstance(values, int) else list(values)

        columns = (
            channels,
            each(self.kernel, max(3, 2 * first_stride - 1), 3, "kernel"),
            each(self.stride, first_stride, 1, "stride"),
        )
        return [list(stage) for stage in zip(*columns, strict=True)]

    def _design(self, data: Data, events: Array, problem: Problem) -> tuple[dict[str, Any], dict[str, Any]]:
        images = data.objects
        assert isinstance(images, Images)
        some = images[events[:: len(events) * int(np.prod(images.shape)) // _SCALING_PIXELS + 1]].dense()
        centres, units = zip(*map(_centre_and_unit, some.reshape(-1, images.shape[2]).T), strict=True)
        spec = {name: getattr(self, name) for name in ("padding", "pooling", "residual", "views", "activation")}
        spec |= {
            "shape": list(images.shape),
            "features": data.x.shape[1],
            "outputs": problem.outputs,
            "hidden": list(self.hidden),
        }
        spec |= {"centre": list(centres), "unit": list(units), "stages": self._stages(max(images.shape[:2]))}
        epochs = max(20 * np.clip(20_000 / len(events), min(50_000 / len(events), 1), 4) ** 0.5, 3)
        dropout = float(np.interp(len(events), [5000, 40_000], [0.5, 0.3]))  # few images need more restraint
        defaults = {
            "steps": lambda each: max(epochs * each, min(300, 60 * each)),
            "batch_size": 64 if len(events) < 20_000 else 128,
        }
        return spec, defaults | {"learning_rate": 0.003, "dropout": dropout, "weight_decay": 0.05, "averaging": 0.1}

    def _augmentation(self) -> Callable[[Any, np.random.Generator], Any] | None:
        return self._augment if self.flips or self.shift else None

    def _augment(self, batch: Any, rng: np.random.Generator) -> Any:
        pixels = batch.pixels
        for axis, name in ((1, "vertical"), (2, "horizontal")):
            if self.flips in (name, "both"):
                flipped = rng.random(len(pixels)) < 0.5
                pixels[flipped] = np.flip(pixels[flipped], axis)
        if reach := self.shift:
            framed = np.pad(pixels, ((0, 0), (reach, reach), (reach, reach), (0, 0)), constant_values=np.nan)
            windows = np.lib.stride_tricks.sliding_window_view(framed, pixels.shape[1:], (1, 2, 3))
            pixels = windows[np.arange(len(pixels)), *rng.integers(2 * reach + 1, size=(2, len(pixels))), 0]
        return batch._replace(pixels=pixels)


def _centre_and_unit(values: Array) -> tuple[float, float]:
    """In a sparse image, empty stays 0 and a typical hit becomes 1."""
    values = values[np.isfinite(values)]
    centre = float(np.median(values)) if len(values) and np.mean(values == 0) < 0.2 else 0.0
    sizes = np.abs(values[values != centre] - centre)
    return centre, 1 / float(np.quantile(sizes, 0.5 if centre == 0 else 0.68)) if len(sizes) else 1.0


@dataclass(eq=False, repr=False, kw_only=True)
class CNNClassifier(Classifier, ClassLoss, _CNN):
    """A convolutional network for images of shape N × H × W (× C). docs/images.md lists the options."""


@dataclass(eq=False, repr=False, kw_only=True)
class CNNRegressor(Regressor, RegressionLoss, _CNN):
    """A convolutional network for images of shape N × H × W (× C). docs/images.md lists the options."""
