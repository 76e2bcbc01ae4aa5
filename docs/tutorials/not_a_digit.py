"""A digit recogniser is confident about things that are no digits. Novelty is not fooled."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import heplearn as hl

pixels, digit = load_digits(return_X_y=True, as_frame=True)
run = hl.train({"samples": pixels[:-3].assign(digit=digit[:-3]), "label": "digit", "models": ["mlp"]}, verbose=False)

rows, columns = np.indices((8, 8))
strangers = [16 * (rows == columns), 16 * ((rows + columns) % 2), 16 * (abs(rows - 3.5) < 1), np.full((8, 8), 16)]
shown = pd.concat([pixels[-3:], pd.DataFrame(np.reshape(strangers, (4, 64)), columns=pixels.columns)])
answers = run.predict(shown, novelty=True)
scores = answers.filter(like="score_").to_numpy()

figure, axes = plt.subplots(1, 7, figsize=(10, 2.1), layout="constrained")
for ax, image, score, novelty in zip(axes, shown.to_numpy(), scores, answers.novelty, strict=True):
    ax.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=16)
    ax.set(title=f"{score.argmax()}: {score.max():.0%}", xlabel=f"novelty p = {novelty:.3f}", xticks=[], yticks=[])
figure.savefig("not_a_digit.png", dpi=80)
