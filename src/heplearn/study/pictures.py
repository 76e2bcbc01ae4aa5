"""What a convolutional network looks at."""

from dataclasses import dataclass

import numpy as np

from heplearn.arrays import Array, some_rows
from heplearn.events.images import Images
from heplearn.models.trained_net import TrainedNet, prepared
from heplearn.study.events import Events
from heplearn.study.fitting import Fit

_MISTAKES, _MOST_AVERAGED = 8, 2000


@dataclass(frozen=True)
class Pictures:
    """Images are H × W, with channels summed or, for views, side by side.

    `maps` are the first layer's for the first of `mistakes`, which are the test rows that scored worst.
    """

    means: dict[str, Array]
    filters: Array
    maps: Array
    mistakes: Array
    predictions: Array
    images: Array
    saliency: Array


def take_pictures(events: Events, fit: Fit, network: TrainedNet) -> Pictures:
    import jax

    from heplearn.learn.structured import padded_batch
    from heplearn.nets.backend import Jax

    images, net, test = events.objects, network.net, fit.test
    assert isinstance(images, Images)

    def flat(pixels: Array) -> Array:
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
        return np.concatenate(np.moveaxis(pixels, -1, 0), axis=-1) if network.spec["views"] else pixels.sum(axis=-1)

    def mean(rows: Array) -> Array:
        rows = some_rows(rows, _MOST_AVERAGED)
        chosen, w = images[rows], events.w[rows]
        return sum(np.tensordot(w[block], flat(chosen[block].dense()), 1) for block in chosen.blocks()) / w.sum()

    used, y = events.w != 0, events.y[test.rows]
    groups = {name: used & (events.y == k) for k, name in enumerate(events.classes)} or {"all events": used}
    if events.task == "multiclass":
        badness = test.scores.max(axis=1) - 2 * test.scores[np.arange(len(y)), y]
    else:
        badness = (
            np.abs(test.scores - y)[:, 0]
            if events.targets
            else np.where(y, -test.scores[:, 0], test.scores[:, 0] - fit.is_bounded)
        )
    worst = np.argsort(-badness)[:_MISTAKES]
    batch = padded_batch(prepared(events.data[test.rows[worst]], network.prepare), [len(worst)])

    @jax.jit
    def look(net: list[Array], pixels: Array) -> tuple[Array, Array]:
        own, ops = jax.tree.unflatten(jax.tree.structure(network.net), net), Jax(None)
        gradient = jax.grad(lambda x: own(batch._replace(pixels=x)).max(axis=1).sum())(pixels)
        first = own.towers[0][0].first
        return gradient, first(own.scaled(pixels[:1], ops)[..., : first.weight.shape[2]], ops)[0]

    gradient, maps = map(np.asarray, look(network.leaves, batch[0]))
    return Pictures(
        {name: mean(np.flatnonzero(chosen)) for name, chosen in groups.items()},
        np.moveaxis(net.towers[0][0].first.weight.sum(axis=2), -1, 0), np.moveaxis(np.maximum(maps, 0), -1, 0),
        test.rows[worst], test.scores[worst], flat(batch[0]), flat(np.abs(gradient * batch[0])),
    )  # fmt: skip
