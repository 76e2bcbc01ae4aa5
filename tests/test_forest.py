import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_allclose

from heplearn.forest import Forest
from heplearn.forest.from_lightgbm import from_lightgbm


def grown(outputs=1, rounds=15, **options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 5)).astype(np.float32)
    y = (np.abs(x[:, :3].sum(axis=1)) * 2).astype(int) % max(outputs, 2)
    x[rng.random(x.shape) < 0.1] = np.nan
    objective = {"objective": "multiclass", "num_class": outputs} if outputs > 1 else {"objective": "binary"}
    booster = lgb.train({"verbosity": -1, "num_threads": 1, **objective, **options}, lgb.Dataset(x, y), rounds)
    return booster, from_lightgbm(booster.model_to_string(), outputs), x


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"outputs": 3},
        {"num_leaves": 700, "min_data_in_leaf": 2, "max_bin": 2000},
        {"min_data_in_leaf": 4000},
    ],
)
def test_scores_equal_lightgbm_on_and_around_every_threshold(options):
    booster, forest, x = grown(**options)
    splits = np.flatnonzero(forest.feature >= 0)[:1000]
    for i, towards in enumerate([-np.inf, None, np.inf]):
        cut = forest.threshold[splits].clip(-1e30, 1e30)
        x[i * 1000 + np.arange(len(splits)), forest.feature[splits]] = np.nextafter(cut, towards) if towards else cut
    assert_allclose(forest(x).ravel(), booster.predict(x, raw_score=True).ravel(), atol=1e-12)


@pytest.mark.parametrize("name", ["left", "right", "root", "output"])
def test_an_index_out_of_range_is_refused_before_any_scoring(name):
    arrays = grown(rounds=2)[1].arrays()
    arrays[name][0] = 10**6
    with pytest.raises(ValueError, match="forest"):
        Forest(**arrays)
