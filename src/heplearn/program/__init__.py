"""A trained tabular model as a short sequence of plain operations on arrays.

Models are written once, as arithmetic on `Node`s. Scoring, storage and export all follow from the steps.

>>> import numpy as np
>>> x = inputs(2)
>>> Program.of((x - 1.0) @ np.float32([[2], [3]])).run(np.float32([[2, 2]]))
array([[5.]], dtype=float32)
"""

from heplearn.program.graph import Node, Program, Scorer, Step, apply, concat, inputs, run_by_fold

__all__ = ["Node", "Program", "Scorer", "Step", "apply", "concat", "inputs", "run_by_fold"]
