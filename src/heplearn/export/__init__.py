"""A run's model as ONNX or C++, checked before it is written; and TMVA's forests as a run."""

from pathlib import Path

from heplearn.errors import InputError
from heplearn.export.checking import check_events, verify
from heplearn.export.description import describe
from heplearn.outputs import new_file
from heplearn.run.trained import Trained


def export_model(trained: Trained, name: str | None, path: Path, overwrite: bool) -> str:
    """Write the model, if it agrees with Python, and return a sentence on how it was checked."""
    if path.suffix.lower() == ".onnx":
        from heplearn.export.onnx_file import run, write
    elif path.suffix.lower() in (".hpp", ".h", ".hh", ".hxx"):
        from heplearn.export.cpp_header import run, write
    else:
        raise InputError(f"{path}: the suffix chooses the format. Use .onnx or .hpp.")
    model = describe(trained, name)
    data, ids, ordinary = check_events(model, trained.arrays)
    with new_file(path, overwrite) as scratch:
        write(model, scratch)
        scores = run(model, scratch, data, ids)
        if scores is None:
            checked = "The header was NOT run or checked, because no C++ compiler was found. Set CXX to one."
        else:
            checked = verify(model, data, ids, scores, ordinary)
    return f"{checked} {model.caution}".strip()
