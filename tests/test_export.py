import ctypes
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import command, gaussians, study
from numpy.testing import assert_allclose

import heplearn as hl
from heplearn.export import onnx_graph

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
HOSTILE = 'a "b" */ /* ??/\n#error \\'
SMALL_NET = {"hidden": [16, 8], "epochs": 5}


def compile_cpp(folder, source, *flags):
    (folder / "main.cpp").write_text(source)
    words = [
        "g++",
        "-std=c++17",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Wshadow",
        "-pedantic",
        "-Werror",
        *flags,
        "main.cpp",
        "-o",
        "main",
    ]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[:3000]
    return folder / "main"


def exported_scores(run, model, folder, x, ids=None):
    """Call both exports as a user would, apart from their own check."""
    x, folder = np.ascontiguousarray(x, np.float32), folder / model
    for suffix in ("onnx", "hpp"):
        assert "differs from Python by at most" in run.export(folder / f"tagger.{suffix}", model)
    assert {node.domain for node in onnx.load(folder / "tagger.onnx").graph.node} <= {"", "ai.onnx.ml"}
    session = onnxruntime.InferenceSession(folder / "tagger.onnx")

    def from_onnx(rows):
        return session.run(["score"], {"features": x[rows]} | ({} if ids is None else {"event_id": ids[rows]}))[0]

    by_onnx = np.concatenate([from_onnx(rows) for rows in (slice(0), slice(1), slice(1, 4), slice(4, None))])
    source = f"""#include "tagger.hpp"
        extern "C" void all(int n, const float* x, [[maybe_unused]] const std::uint64_t* id, void* out) {{
          for (int i = 0; i < n; ++i) {{
            auto score = tagger::score(x + i * tagger::n_features{"" if ids is None else ", id[i]"});
            static_cast<decltype(score)*>(out)[i] = score;
          }}
        }}"""
    by_cpp = np.empty(by_onnx.shape)
    # Each library keeps its own tables, although all use one namespace.
    library = ctypes.CDLL(compile_cpp(folder, source, "-shared", "-fPIC", "-fno-gnu-unique"))
    library.all(len(x), x.ctypes, None if ids is None else ids.ctypes, by_cpp.ctypes)
    return by_onnx, by_cpp


def messy(n=1500):
    rng = np.random.default_rng(4)
    frame = gaussians(n).rename(columns={"x1": HOSTILE})
    frame.insert(0, "kind", np.where(rng.random(n) < 0.3 + 0.4 * frame.label, "electron", HOSTILE))
    frame.loc[::9, "x0"] = -999
    return frame.assign(
        event=np.uint64(2**64 - n) + np.arange(n, dtype=np.uint64), m=rng.exponential(size=n) + frame.label
    )


@needs_compiler
@pytest.mark.parametrize(
    ("keys", "models"),
    [
        (
            {"split": {"folds": 3}},
            {"fisher": {}, "cuts": {}, "likelihood": {}, "flat": {"type": "trees", "decorrelate": "m"}},
        ),
        ({"weight": "label ? 1 : 9", "balance": False, "event_id": None}, {"trees": {}, "mlp": SMALL_NET, "blend": {}}),
        (
            {"label": "label + (m > 1)", "split": {"folds": 2}},
            {"trees": {}, "mlp": SMALL_NET | {"activation": "selu"}, "likelihood": {"whiten": True}},
        ),
        (
            {"target": ["m", "label + 1"], "log_target": True, "event_id": None},
            {"linear": {}, "mlp": SMALL_NET | {"embedding": None}, "blend": {}},
        ),
    ],
    ids=["folds", "unbalanced", "classes", "regression"],
)
def test_exports_agree_with_python(keys, models, tmp_path):
    frame, columns = messy(), ["kind", "x0", HOSTILE]
    run = study(frame, features=columns, missing=[-999], models=models, **keys)
    frame.loc[5, HOSTILE], frame.loc[6, "x0"], frame.loc[7, "kind"], frame.loc[8, "x0"] = np.nan, np.inf, "new", -50
    raw = frame.assign(kind=frame.kind.map({HOSTILE: 0, "electron": 1}))
    for model in models:
        expected = run.predict(frame, model).filter(regex="^(score|prediction)").to_numpy().squeeze()
        x = raw[columns + ["m"] * (model == "flat")]
        for scores in exported_scores(
            run, model, tmp_path, x, frame.event.to_numpy().copy() if "split" in keys else None
        ):
            assert_allclose(scores, expected, atol=1e-5, rtol=1e-5 if "target" in keys else 0)
            assert "target" in keys or 0 <= scores.min() <= scores.max() <= 1


@needs_compiler
def test_a_reweighter_finds_the_same_fold_everywhere(tmp_path):
    frame = gaussians(3000, 0.3).assign(x1=lambda f: f.x1 * 1e-9, n=lambda f: (f.x0 > 0) * 1)
    source, reference = (frame[frame.label == k].drop(columns="label") for k in (0, 1))
    hl.reweight(source, reference, tmp_path / "run", verbose=False)
    run = hl.load(tmp_path / "run")
    assert run.scores.fold.value_counts().min() > 500
    for scores in exported_scores(run, "reweight", tmp_path, source):
        assert_allclose(scores, run.predict(source).reweight, rtol=1e-5)


@needs_compiler
def test_two_headers_live_in_one_threaded_program_and_names_stay_text(tmp_path):
    frame = messy()
    run = study(frame, features=["kind", HOSTILE], models=["fisher", "trees"])
    run.export(tmp_path / "first.hpp", "fisher")
    run.export(tmp_path / "2nd-model.hpp", "trees")
    (tmp_path / "other.cpp").write_text('#include "first.hpp"\n')
    source = """#include "first.hpp"
        #include "2nd-model.hpp"
        #include "first.hpp"
        #include <cstdio>
        #include <future>
        int main() {
          const float x[] = {first::category(0, " Electron"), 0.5f};
          auto second = std::async(std::launch::async, [&] { return model_2nd_model::score(x, 7); });
          std::printf("%.9f %.9f %s", first::score(x, 7), second.get(), first::feature_names[1]);
        }"""
    output = subprocess.check_output([compile_cpp(tmp_path, source, "-pthread", "other.cpp")], text=True).split(" ", 2)
    event = {"kind": ["electron"], HOSTILE: [0.5], "event": [7]}
    assert_allclose(np.array(output[:2], float), [run.predict(event, name).score[0] for name in run.models], atol=1e-6)
    assert output[2] == HOSTILE
    assert "the probability of '1', given equal class priors" in (tmp_path / "first.hpp").read_text()


def test_an_export_that_disagrees_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_graph.OPERATORS, "sigmoid", "Tanh")
    with pytest.raises(hl.InputError, match="Nothing was written"):
        study(gaussians()).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_without_a_compiler_the_header_is_said_to_be_unchecked(tmp_path, monkeypatch):
    study(gaussians(), tmp_path / "run")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    result = command("export", tmp_path / "run", "-o", tmp_path / "model.hpp")
    assert "NOT run" in result.stdout and (tmp_path / "model.hpp").exists()
