"""Microseconds an event of exported and in-process scoring, beside each peer on the same model."""

import json
import os
import subprocess
from pathlib import Path

import lightgbm as lgb
import numpy as np
import onnxruntime
import xgboost as xgb
from common import header, options, row, save_for_tmva, task, timed, tmva

import heplearn as hl
from heplearn.forest import Forest, join
from heplearn.forest.from_lightgbm import from_lightgbm
from heplearn.program import Program, apply, inputs

DRIVER = """
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>
#include "HEADER"
int main() {
  std::vector<float> x(EVENTS * WIDTH);
  if (!std::fread(x.data(), sizeof(float), x.size(), stdin)) return 1;
  SET_UP
  double best = 1e9, sum = 0;
  for (int repeat = 0; repeat < 3; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < EVENTS; ++i) { const float* event = &x[i * WIDTH]; sum += CALL; }
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("%g %.9g", 1e6 * best / EVENTS, sum / 3 / EVENTS);
}"""


def in_cpp(path: Path, x: np.ndarray, call: str, set_up: str = "") -> tuple[float, float, float]:
    """Return microseconds an event, the mean score, and the seconds that compiling at -O2 took."""
    source = DRIVER
    for key, value in {"HEADER": path, "EVENTS": len(x), "WIDTH": x.shape[1], "CALL": call, "SET_UP": set_up}.items():
        source = source.replace(key, str(value))
    words = ["g++", "-std=c++17", "-O2", "-x", "c++", "-", "-o", path.with_suffix(".exe")]
    compiling = timed(lambda: subprocess.run(words, input=source, text=True, check=True))[0]
    time, mean = subprocess.check_output([path.with_suffix(".exe")], input=x.tobytes()).split()
    return float(time), float(mean), compiling


def from_xgboost(model: xgb.Booster) -> Forest:
    forests = []
    for tree in json.loads(model.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        left, right, values = (
            np.array(tree["left_children"]),
            np.array(tree["right_children"]),
            np.float32(tree["split_conditions"]),
        )
        feature, first = np.where(left < 0, -1, tree["split_indices"]), np.zeros(1, int)
        below = np.nextafter(values, np.float32(-np.inf))  # XGBoost goes right on the threshold
        forests.append(
            Forest(feature, below, np.array(tree["default_left"]) == 0, left, right, values.astype(float), first, first)
        )
    return join(forests)


def as_program(forest: Forest) -> Program:
    return Program.of(apply("forest", inputs(forest.inputs), **forest.arrays()))


if __name__ == "__main__":
    settings = options(__doc__)
    scratch, table = settings.scratch, task("higgs", settings.data)
    x = np.ascontiguousarray(table.filter(regex=r"^f\d"))
    header("One event at a time", "Scorer", "µs an event", "Mean score", "Seconds to compile")
    if settings.root_python:
        events = save_for_tmva(table, scratch / "task.npz")
        tmva(settings, "train", events, 1, "BDTG")
        reader, weights = tmva(settings, "read", events, "BDTG"), scratch / "tmva" / "weights"
        hl.import_tmva(weights / "peer_BDTG.weights.xml").export(scratch / "forest.hpp")
        set_up = f"std::vector<std::string> names; for (int j = 0; j < {x.shape[1]}; ++j) "
        set_up += 'names.push_back("f" + std::to_string(j)); ReadBDTG bdt(names); std::vector<double> v;'
        call = f"(v.assign(event, event + {x.shape[1]}), bdt.GetMvaValue(v))"
        name = "600 trees of depth 5"
        row([name, "heplearn header", *in_cpp(scratch / "forest.hpp", x, "forest::score(event)")])
        row([name, "TMVA's generated class", *in_cpp(weights / "peer_BDTG.class.C", x, call, set_up)])
        row([name, "TMVA Reader", reader["microseconds"], float(np.mean(reader["scores"])), ""])
    run = hl.train({"samples": table, "label": "label", "weight": "weight"}, verbose=False)
    assert len(run.features) == x.shape[1]
    for name in ("mlp", "blend"):
        run.export(scratch / f"{name}.hpp", name)
        row(
            [
                f"default {name}, 5 folds",
                "heplearn header",
                *in_cpp(scratch / f"{name}.hpp", x, f"{name}::score(event, i)"),
            ]
        )
    # Without folds ONNX Runtime has no routing to do, which is its best case.
    run = hl.train(
        {"samples": table, "label": "label", "weight": "weight", "event_id": None, "models": "mlp"}, verbose=False
    )
    run.export(scratch / "net.onnx")
    run.export(scratch / "net.hpp")
    one_thread = onnxruntime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(scratch / "net.onnx", one_thread)
    event, result = x[:1].copy(), np.zeros(1, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("features", event)
    binding.bind_output("score", "cpu", 0, np.float32, [1], result.ctypes.data)
    seconds = timed(lambda: [session.run_with_iobinding(binding) for _ in range(10_000)], 3)[0]
    row(["default mlp, no folds", "heplearn header", *in_cpp(scratch / "net.hpp", x, "net::score(event)")])
    row(["default mlp, no folds", "ONNX Runtime, bound buffers", 100 * seconds, "", ""])

    header("500,000 events in Python", "Peer", "heplearn µs", "Peer µs", "Ratio", "Largest difference")
    many = np.tile(x, (25, 1)) * np.random.default_rng(0).normal(1, 0.02, (25 * len(x), 1)).astype(np.float32)
    for name, shape in {"24 leaves, uneven": {"num_leaves": 24}, "150 leaves, uneven": {"num_leaves": 150}}.items():
        booster = lgb.train(
            {"objective": "binary", "learning_rate": 0.025, "verbosity": -1} | shape, lgb.Dataset(x, table.label), 500
        )
        program = as_program(from_lightgbm(booster.model_to_string(), 1))
        ours, scores = timed(lambda p=program: p.run(many)[:, 0], 3)
        theirs, expected = timed(lambda b=booster: b.predict(many, raw_score=True, num_threads=os.cpu_count()))
        row(
            [
                f"500 trees of {name}",
                "LightGBM predict",
                2 * ours,
                2 * theirs,
                theirs / ours,
                np.abs(scores - expected).max(),
            ]
        )
    model = xgb.train({"max_depth": 5, "eta": 0.05, "base_score": 0}, xgb.DMatrix(x, table.label), 600)
    program = as_program(from_xgboost(model))
    ours, scores = timed(lambda: program.run(many)[:, 0], 3)
    theirs, expected = timed(lambda: model.inplace_predict(many), 3)
    row(
        [
            "600 trees of depth 5",
            "XGBoost inplace_predict",
            2 * ours,
            2 * theirs,
            theirs / ours,
            np.abs(scores - expected).max(),
        ]
    )
