"""How often `check` raises an alarm, and how well `novelty` finds unseen letters."""

import numpy as np
import pandas as pd
from common import header, options, row

import heplearn as hl

TRIALS = 100


def events(rng: np.random.Generator) -> pd.DataFrame:
    label = rng.integers(2, size=10_000)
    x = rng.normal(size=(10_000, 28)) + 0.2 * label[:, None]
    x[:, ::2] = np.exp(x[:, ::2] / 2)
    return pd.DataFrame(x).add_prefix("x").assign(label=label)


if __name__ == "__main__":
    settings, rng, alarms = options(__doc__), np.random.default_rng(0), np.zeros(2)
    for trial in range(TRIALS):
        run = hl.train({"samples": events(rng), "label": "label", "models": "fisher"}, verbose=False)
        same, name = events(rng), f"x{trial % 28}"
        moved = same.assign(**{name: same[name] + 0.1 * same[name].std()})
        found = [run.check(table, verbose=False) for table in (same, moved)]
        alarms += found[0]["shifted"], name in found[1]["moved"]
    header("Trials", "False alarms", "Shifts of 0.1 σ found and named")
    row([TRIALS, *alarms.astype(int)])

    letters = hl.read(settings.data / "letter" / "letter.csv.gz")
    train, test = letters[:16_000], letters[16_000:]
    run = hl.train({"samples": train[train.letter < "U"], "label": "letter", "models": "fisher"}, verbose=False)
    pvalues, is_known = run.predict(test, novelty=True).novelty, test.letter < "U"
    header("AUC of A-T against U-Z", "Familiar letters at p < 0.01")
    row([hl.metrics.auc(is_known, pvalues), float((pvalues[is_known] < 0.01).mean())])
