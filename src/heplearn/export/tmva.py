"""Turns a TMVA BDT into a stored model that answers as TMVA's Reader does."""

import re
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, context
from heplearn.events.expression.syntax import parse
from heplearn.events.inputs import Feature
from heplearn.export.tmva_xml import child, floats, matrix, read_xml
from heplearn.forest import LEAF, Forest
from heplearn.program import Node, Program, apply, concat, inputs
from heplearn.run.trained import Parts, StoredModel, Trained

NAME = "tmva"
_AVERAGED = ("AdaBoost", "RealAdaBoost", "AdaCost", "Bagging")
_REFERENCE_EVENTS = 1000


def import_bdt(path: Path) -> Trained:
    with context(str(path)):
        try:
            return _Bdt(read_xml(path)).trained()
        except InputError:
            raise
        except (LookupError, ValueError, OverflowError) as error:
            raise InputError(f"this TMVA weights file is damaged: {type(error).__name__} {error}.") from None


def _refusal(what: str) -> InputError:
    return InputError(f"{what} cannot be imported. Retrain without it in TMVA, or retrain with heplearn.")


class _Bdt:
    def __init__(self, root: Element) -> None:
        if root.tag != "MethodSetup":
            raise InputError(f"this is not a TMVA weights file: it starts with <{root.tag}>.")
        if (method := root.attrib["Method"].partition("::")[0]) != "BDT":
            raise InputError(f"the method is {method}, and only BDTs can be imported. Retrain it with heplearn.")
        self._root, self._weights = root, child(root, "Weights")
        self._info = {item.get("name"): item.get("value", "") for item in root.iterfind("GeneralInfo/Info")}
        self._options = {item.get("name"): (item.text or "").strip() for item in root.iterfind("Options/Option")}
        self._variables = child(root, "Variables").findall("Variable")
        self._classes = [item.attrib["Name"] for item in root.iterfind("Classes/Class")]
        self._task = {"Classification": "binary", "Multiclass": "multiclass", "Regression": "regression"}[
            self._info.get("AnalysisType", "Classification")
        ]
        self._boost = self._options.get("BoostType", "AdaBoost")

    def trained(self) -> Trained:
        if self._is_on("DoPreselection", False):
            raise _refusal("DoPreselection")
        if self._boost != "Grad" and (self._boost not in _AVERAGED or self._task == "multiclass"):
            raise _refusal(f"BoostType={self._boost}")
        features = [
            Feature(item.get("Label") or item.attrib["Expression"], item.attrib["Expression"])
            for item in self._variables
        ]
        for feature in features:
            with context(f"variable {feature.expression!r}"):
                parse(feature.expression)
        if not features or len({feature.name for feature in features}) < len(features):
            raise InputError("its variables are missing, or two of them have one name.")
        x = inputs(len(features))
        transformed, restore = self._transformed(x)
        output, meaning = self._response(transformed)
        if self._task == "binary":
            gaps = apply("where", apply("equal", transformed, transformed), 0.0, 1.0) @ np.ones(
                (x.width, 1), np.float32
            )
            output, meaning = (
                apply("where", apply("greater", gaps, 0.0), -999.0, output),
                f"{meaning}; -999 if an input is NaN",
            )
        program = Program.of(restore(output))
        classes = {"binary": ["Background", "Signal"], "multiclass": self._classes}.get(self._task, [])
        outputs = {"binary": ["score"], "regression": ["prediction"]}.get(
            self._task, [f"score_{name}" for name in classes]
        )
        model = StoredModel("TMVA BDT", meaning, None, len(features), lambda: Parts([program]))
        low, high = (
            floats(self._variables, end).astype(float) if end in self._variables[0].attrib else 1.0
            for end in ("Min", "Max")
        )
        reference = low + (high - low) * np.random.default_rng(0).random((_REFERENCE_EVENTS, len(features)))
        arrays = {"reference": reference.astype(np.float32)}
        return Trained(self._task, classes, outputs, features, [], None, None, None, NAME, {NAME: model}, arrays)

    def _is_on(self, option: str, default: bool) -> bool:
        return self._options.get(option, str(default)).lower() in ("true", "t", "1", "ktrue")

    def _response(self, x: Node) -> tuple[Node, str]:
        trees = self._weights.findall("BinaryTree")
        if not trees or len(trees) != int(self._weights.get("NTrees", len(trees))):
            raise InputError(f"it has {len(trees)} trees, but announces {self._weights.get('NTrees')}.")
        boost_weights = floats(trees, "boostWeight").astype(float)
        if self._boost == "Grad":
            outputs = len(self._classes) if self._task == "multiclass" else 1
            if not 0 < outputs <= len(trees):
                raise InputError("it has fewer trees than classes, or no classes.")
            sums = apply("forest", x, **self._forest(trees, np.ones(len(trees)), outputs).arrays())
            if self._task == "regression":
                return sums + float(boost_weights[0]), "TMVA's regression output"
            if self._task == "multiclass":
                return apply("softmax", sums), "TMVA's probability of each class"
            return apply("tanh", sums), "TMVA's BDT output, from -1 to 1; (1 + score) / 2 is a probability"
        shares = boost_weights / boost_weights.sum() if boost_weights.sum() > 2.2e-16 else 0 * boost_weights
        meaning = "TMVA's BDT output, a weighted mean over trees and not a probability"
        return apply("forest", x, **self._forest(trees, shares, 1).arrays()), meaning

    def _leaf_values(self, leaves: list[Element]) -> Array:
        if self._weights.get("AnalysisType", self._weights.get("TreeType")) == "1":
            return floats(leaves, "res")
        if self._is_on("UseYesNoLeaf", True) and self._boost not in ("RealAdaBoost", "AdaCost"):
            return floats(leaves, "nType")
        if "purity" in leaves[0].attrib:
            return floats(leaves, "purity")
        signal = floats(leaves, "nS")
        return signal / np.maximum(signal + floats(leaves, "nB"), np.finfo(np.float32).tiny)

    def _passes_on_the_cut(self) -> bool:
        """Before ROOT 5.34/20, and in 6.00, a value equal to the cut failed it."""
        found = re.match(r"(\d+)\.(\d+)[/.](\d+)", self._info.get("ROOT Release", ""))
        release = tuple(map(int, found.groups())) if found else (6, 2, 0)
        return release >= (5, 34, 20) and release[:2] != (6, 0)

    def _forest(self, trees: list[Element], factors: Array, outputs: int) -> Forest:
        nodes, roots, children = list[Element](), [], {}
        for tree in trees:
            roots.append(place := len(nodes))
            nodes.append(child(tree, "Node"))
            while place < len(nodes):
                if int(nodes[place].attrib["nType"]) == 0:
                    if int(nodes[place].get("NCoef", 0)):
                        raise _refusal("UseFisherCuts")
                    sides = {side.get("pos"): side for side in nodes[place].iterfind("Node")}
                    children[place] = len(nodes)
                    # The first child takes the events that fail the cut.
                    nodes += [sides[side] for side in ("lr" if int(nodes[place].attrib["cType"]) else "rl")]
                place += 1
        inner = np.array(list(children), int)
        leaves = np.setdiff1d(np.arange(len(nodes)), inner)
        feature, left = np.full(len(nodes), LEAF, np.int32), np.zeros(len(nodes), np.int32)
        feature[inner], left[inner] = [int(nodes[i].attrib["IVar"]) for i in inner], list(children.values())
        if ((feature[inner] < 0) | (feature[inner] >= len(self._variables))).any():
            raise InputError("a tree cuts on a variable that the file does not list.")
        threshold, value = np.zeros(len(nodes), np.float32), np.zeros(len(nodes))
        cuts = floats([nodes[i] for i in inner], "Cut")
        threshold[inner] = np.nextafter(cuts, np.float32(-np.inf)) if self._passes_on_the_cut() else cuts
        value[leaves] = self._leaf_values([nodes[i] for i in leaves])
        value *= np.repeat(factors, np.diff([*roots, len(nodes)]))
        output = (np.arange(len(trees)) % outputs).astype(np.int32)
        return Forest(
            feature, threshold, np.zeros(len(nodes), bool), left, left + 1, value, np.array(roots, np.int32), output
        )

    def _transformed(self, x: Node) -> tuple[Node, Callable[[Node], Node]]:
        """Apply the transformations, as made for all classes. Also return their inverse for the target."""
        target_ranges = []
        for transform in self._root.iterfind("Transformations/Transform"):
            name = transform.attrib["Name"]
            if name == "Id":
                continue
            columns, places, target = self._selection(transform)
            if name not in ("Normalize", "Decorrelation", "PCA") or (target is not None and name != "Normalize"):
                raise _refusal(
                    f"the transformation {name}"
                    + " of the target" * (target is not None and name in ("Decorrelation", "PCA"))
                )
            chosen, size = x.take(columns), len(transform.findall("Selection/Input/Input")) or len(columns)
            if name == "Normalize":
                if transform.get("UseOffsetOrNot", "UseOffset") != "UseOffset":
                    raise _refusal("Normalize without an offset")
                ranges = sorted(
                    transform.findall("Class")[-1].iter("Range") if transform.find("Class/Ranges") is not None else (),
                    key=lambda item: int(item.attrib["Index"]),
                )
                low, high = floats(ranges, "Min"), floats(ranges, "Max")
                if len(ranges) != size or (high <= low).any():
                    raise _refusal("Normalize with a missing or empty range")
                scale = 1 / (high - low)
                result = (chosen - low[places]) * scale[places] * 2.0 - 1.0
                target_ranges += [] if target is None else [(low[target], scale[target])]
            elif size != len(columns):
                raise _refusal(f"{name} of spectators")
            elif name == "Decorrelation":
                result = apply("float32", chosen @ matrix(transform.findall("Matrix")[-1], size, size).T)
            else:
                mean, axes = transform.findall("Statistics")[-1], transform.findall("Eigenvectors")[-1]
                result = apply("float32", (chosen - matrix(mean, size)) @ matrix(axes, size, size))
            order = [x.width + columns.index(i) if i in columns else i for i in range(x.width)]
            x = concat([x, result]).take(order)

        def restore(y: Node) -> Node:
            for low, scale in reversed(target_ranges):
                y = (y + 1.0) / (2 * float(scale)) + float(low)
            return y

        return x, restore

    def _selection(self, transform: Element) -> tuple[list[int], list[int], int | None]:
        """Return the variables that a transformation acts on, their places among its inputs, and the target's."""
        taken, given = (
            [(item.attrib["Type"], item.attrib["Expression"]) for item in transform.iterfind(f"Selection/{tag}/{tag}")]
            for tag in ("Input", "Output")
        )
        expressions = [item.attrib["Expression"] for item in self._variables]
        if transform.find("Selection") is None:
            taken = given = [("Variable", text) for text in expressions]
        if taken != given:
            raise _refusal("a transformation that rearranges variables")
        places = [i for i, (kind, _) in enumerate(taken) if kind == "Variable"]
        target = next((i for i, (kind, _) in enumerate(taken) if kind == "Target"), None)
        return [expressions.index(taken[i][1]) for i in places], places, target
