"""Writes a model as one C++ header, and runs it with the compiler at hand."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import jinja2
import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.inputs import Data
from heplearn.export.cpp_code import Code
from heplearn.export.description import Exported

# Keywords and standard names that a model's file might well be named after.
_TAKEN = re.compile(
    r"and|auto|bool|case|char|class|const|default|do|double|else|enum|export|false|float|for|if|inline|int|long|"
    r"namespace|new|not|or|private|public|register|short|signed|static|struct|switch|template|this|true|try|union|"
    r"virtual|void|while|std|main|signal|time|index|exp|log|gamma|round|random|select|system|[yj][01n]|\d.*|"
)

_DRIVER = """\
#include <cstdio>
#include <cstring>
int main() {{
  float x[{inputs}];
  std::uint64_t id;
  while (std::fread(&id, sizeof id, 1, stdin) && std::fread(x, sizeof x, 1, stdin)) {{
    const auto scores = {namespace}::score({arguments});
    std::fwrite(&scores, sizeof scores, 1, stdout);
  }}
}}
"""


def namespace_of(path: Path) -> str:
    """Name the namespace after the file.

    >>> [namespace_of(Path(name)) for name in ("ttH-bdt.v2.hpp", "2016.hpp", "class.h")]
    ['ttH_bdt_v2', 'model_2016', 'model_class']
    """
    name = re.sub(r"[^A-Za-z0-9]+", "_", path.stem).strip("_")
    return f"model_{name}".rstrip("_") if _TAKEN.fullmatch(name) else name


def literal(text: str) -> str:
    r"""Quote text so that it can end neither a string nor a comment.

    >>> print(literal('a"b */\n??/'))
    "a\042b *\057\012\077?/"
    """
    unsafe = rb'[^ -~]|["\\]|\?(?=\?)|(?<=\*)/|(?<=/)\*'
    return '"' + re.sub(unsafe, lambda match: b"\\%03o" % match[0][0], text.encode()).decode() + '"'


def write(model: Exported, path: Path) -> None:
    if model.layout or model.generated:
        raise InputError("generators, and networks for images and graphs, are exported as .onnx only.")
    code, stored = Code(), model.stored
    for k, program in enumerate(stored.programs):
        code.function(f"fold{k}", program)
    if stored.router:
        code.function("route", stored.router)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("heplearn.export", ""), trim_blocks=True, keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )  # fmt: skip
    environment.filters["literal"] = literal
    header = environment.get_template("header.hpp.jinja").render(
        notes=[(label, literal(text)[1:-1]) for label, text in model.notes()],
        namespace=namespace_of(path),
        # In the include guard, so that two different models of one name clash loudly.
        digest=hashlib.sha256("".join(code.lines).encode()).hexdigest()[:12],
        features=model.features,
        outputs=model.outputs,
        categories=[(i, *pair) for i, one in enumerate(model.features) for pair in enumerate(one.categories or ())],
        event_id=model.event_id,
        has_router=bool(stored.router),
        folds=len(stored.programs),
        body=code.lines,
    )
    path.write_text(header, encoding="ascii")


def run(model: Exported, path: Path, data: Data, ids: Array) -> Array | None:
    """Return the compiled header's scores; None if there is no compiler."""
    x = data.x
    candidates = [shlex.split(os.environ.get("CXX", "")), ["c++"], ["g++"], ["clang++"]]
    compiler = next((words for words in candidates if words and shutil.which(words[0])), None)
    if compiler is None:
        return None
    driver = _DRIVER.format(
        inputs=x.shape[1], namespace=namespace_of(path), arguments="x, id" if model.event_id else "x"
    )
    events = np.column_stack([ids[:, None].view(np.uint8), x.view(np.uint8)]).tobytes()
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder) / "check.cpp", Path(folder) / "check"
        source.write_text(path.read_text(encoding="ascii") + driver, encoding="ascii")
        try:
            subprocess.run([*compiler, "-std=c++17", "-O2", source, "-o", program], capture_output=True, check=True)
            return np.frombuffer(subprocess.run([program], input=events, capture_output=True, check=True).stdout)
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace")
            cause = next((line for line in said.splitlines() if "error" in line), said or error)
            raise InputError(
                f"the header could not be compiled and run with {compiler[0]}, so nothing was written: "
                f"{str(cause)[-300:]}. It needs C++17 (set CXX), and a file name that is not taken in C++."
            ) from None
