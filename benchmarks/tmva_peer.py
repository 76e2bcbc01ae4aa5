"""TMVA's side of the benchmarks, for a Python with ROOT. Each job writes tmva.json in the current folder.

tmva_peer.py train EVENTS.npz FOLDS METHOD...     seconds and held-out scores
tmva_peer.py read EVENTS.npz METHOD               microseconds an event of the Reader, called from C++
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import ROOT

SETTINGS = {
    "BDT": {
        "NTrees": 850, "MaxDepth": 3, "MinNodeSize": "2.5%", "nCuts": 20,
        "BoostType": "AdaBoost", "AdaBoostBeta": 0.5, "UseBaggedBoost": True, "BaggedSampleFraction": 0.5,
    },
    "BDTG": {
        "NTrees": 600, "MaxDepth": 5, "MinNodeSize": "1%", "nCuts": 60,
        "BoostType": "Grad", "Shrinkage": 0.05, "UseBaggedBoost": True, "BaggedSampleFraction": 0.6,
    },
    "DL": {
        "Layout": "RELU|128," * 3 + "LINEAR", "VarTransform": "G", "Architecture": "CPU",
        "ErrorStrategy": "CROSSENTROPY", "WeightInitialization": "XAVIERUNIFORM",
        "TrainingStrategy": "Optimizer=ADAM,LearningRate=1e-3,BatchSize=256,MaxEpochs=100,ConvergenceSteps=10,TestRepetitions=1",  # noqa: E501
    },
}  # fmt: skip

ROOT.gInterpreter.Declare("""
void add_events(TMVA::DataLoader& loader, const float* x, const double* w, const double* y, const double* test,
                int events, int width) {
  for (int i = 0; i < events; ++i)
    loader.AddEvent(y[i] ? "Signal" : "Background", test[i] ? TMVA::Types::kTesting : TMVA::Types::kTraining,
                    std::vector<double>(x + i * width, x + (i + 1) * width), w[i]);
}
double read_events(const char* weights, const float* x, double* scores, int events, int width) {
  TMVA::Reader reader("Silent");
  std::vector<float> event(width);
  for (int j = 0; j < width; ++j) reader.AddVariable("f" + std::to_string(j), &event[j]);
  auto* method = dynamic_cast<TMVA::MethodBase*>(reader.BookMVA("model", weights));
  TStopwatch watch;
  for (int i = 0; i < events; ++i) {
    std::copy_n(x + i * width, width, event.begin());
    scores[i] = reader.EvaluateMVA(method);
  }
  return watch.RealTime();
}""")


def read(method: str, x: Any) -> tuple[float, Any]:
    scores = np.zeros(len(x))
    return ROOT.read_events(f"tmva/weights/peer_{method}.weights.xml", x.ravel(), scores, *x.shape), scores


def train(events: Any, folds: int, method: str) -> dict[str, Any]:
    x, fold, seconds = events["x"], events["fold"], 0.0
    scores = np.zeros(len(x))
    for k in range(folds):
        factory, loader = ROOT.TMVA.Factory("peer", "Silent:!DrawProgressBar"), ROOT.TMVA.DataLoader("tmva")
        for j in range(x.shape[1]):
            loader.AddVariable(f"f{j}", "F")
        ROOT.add_events(loader, x.ravel(), *(a.astype(float) for a in (events["w"], events["y"], fold == k)), *x.shape)
        loader.PrepareTrainingAndTestTree(ROOT.TCut(), "NormMode=EqualNumEvents")
        settings = ":".join(f"{name}={value}" for name, value in SETTINGS[method].items())
        factory.BookMethod(loader, "DL" if method == "DL" else "BDT", method, settings)
        start = time.perf_counter()
        factory.TrainAllMethods()
        seconds += time.perf_counter() - start
        scores[fold == k] = read(method, x[fold == k])[1]
    return {"seconds": seconds, "scores": scores.tolist()}


if __name__ == "__main__":
    job, path, *rest = sys.argv[1:]
    if job == "train":
        ROOT.EnableImplicitMT()
        found: Any = {method: train(np.load(path), int(rest[0]), method) for method in rest[1:]}
    else:
        seconds, scores = read(rest[0], np.load(path)["x"])
        found = {"microseconds": 1e6 * seconds / len(scores), "scores": scores.tolist()}
    Path("tmva.json").write_text(json.dumps(found))
