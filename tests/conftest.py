import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import heplearn as hl

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return DATA


def gaussians(n=2000, shift=1.0, features=2, seed=0):
    """Two unit Gaussians, `shift` apart in each feature: the best AUC is Φ(shift · √(features / 2))."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % 2
    x = rng.normal(size=(n, features)) + shift * y[:, None]
    return pd.DataFrame(x.astype(np.float32), columns=[f"x{i}" for i in range(features)]).assign(label=y)


def study(frame, out=None, **keys):
    config = {"samples": [{"name": "all", "files": frame}], "models": ["fisher"]}
    config |= {} if "target" in keys else {"label": "label"}
    return hl.train(config | keys, out, verbose=False)


def command(*args, cwd=None):
    words = [sys.executable, "-m", "heplearn", *map(str, args)]
    return subprocess.run(words, capture_output=True, text=True, cwd=cwd, check=False)


def pairwise_auc(y, score, w):
    y, score, w = map(np.asarray, (y, score, w))
    wins = (np.sign(score[y == 1][:, None] - score[y == 0]) + 1) / 2
    return w[y == 1] @ wins @ w[y == 0] / w[y == 1].sum() / w[y == 0].sum()
