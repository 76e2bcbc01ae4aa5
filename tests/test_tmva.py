import re

import numpy as np
import pandas as pd
import pytest
from conftest import command
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from test_export import exported_scores, needs_compiler

import heplearn as hl


def leaf(value, position="s"):
    return f'<Node pos="{position}" nType="{1 if value > 0 else -1}" res="{value}" purity="0.5"/>'


def split(cut, left, right, position="s", kind=1):
    """Children are written right first, since only `pos` says which is which."""
    children = right.replace('pos="s"', 'pos="r"', 1) + left.replace('pos="s"', 'pos="l"', 1)
    return f'<Node pos="{position}" nType="0" NCoef="0" IVar="0" Cut="{cut}" cType="{kind}">{children}</Node>'


def weights(*trees, release="6.30/04"):
    return f"""<MethodSetup Method="BDT::mine">
      <GeneralInfo><Info name="ROOT Release" value="{release}"/></GeneralInfo>
      <Options><Option name="BoostType">Grad</Option><Option name="Shrinkage">0.1</Option>
        <Option name="DoPreselection">False</Option></Options>
      <Variables><Variable Expression="x" Label="x" Min="-1" Max="7"/></Variables>
      <Spectators><Spectator Expression="absent"/></Spectators>
      <Transformations></Transformations>
      <Weights NTrees="{len(trees)}" AnalysisType="1">
        {"".join(f'<BinaryTree boostWeight="1">{tree}</BinaryTree>' for tree in trees)}
      </Weights></MethodSetup>"""


def imported(text, folder):
    (folder / "w.xml").write_text(text)
    return hl.import_tmva(folder / "w.xml")


def test_shrinkage_is_already_in_the_leaves_and_nan_is_refused_as_tmva_does(tmp_path):
    assert_allclose(
        imported(weights(leaf(0.5)), tmp_path).predict({"x": [0, np.nan]}).score, [0.462117, -999], atol=1e-6
    )


@needs_compiler
@pytest.mark.parametrize(
    ("kind", "release", "signs"),
    [(1, "6.30/04", [-1, 1, 1]), (0, "6.30/04", [1, -1, -1]), (1, "5.34/19", [-1, -1, 1]), (1, "6.00/02", [-1, -1, 1])],
)
def test_a_value_on_the_cut_goes_where_tmva_sends_it(kind, release, signs, tmp_path):
    run = imported(weights(split(0.1, leaf(-1), leaf(1), kind=kind), release=release), tmp_path)
    x = np.nextafter(np.float32(0.1), np.float32([0, 0.1, 1]))
    for scores in (run.predict({"x": x}).score, *exported_scores(run, "tmva", tmp_path, x[:, None])):
        assert_allclose(scores, np.tanh(signs), atol=1e-6)


@needs_compiler
def test_leaves_at_depths_0_1_and_6(tmp_path):
    deep = leaf(0.06)
    for cut in range(6, 0, -1):
        deep = split(cut, leaf((cut - 1) / 100), deep)
    run, x = imported(weights(leaf(0.2), split(3, leaf(-0.1), leaf(0.1)), deep), tmp_path), np.arange(7) + 0.5
    for scores in exported_scores(run, "tmva", tmp_path, x[:, None]):
        assert_allclose(scores, np.tanh(0.2 + 0.1 * np.sign(x - 3) + np.arange(7) / 100), atol=1e-6)


@needs_compiler
@pytest.mark.parametrize(
    "name", ["adaboost", "purity", "grad", "decorrelated", "normalised", "multiclass", "regression"]
)
def test_real_files_answer_as_the_reader_does(name, data, tmp_path):
    folder = data / "tmva_weights"
    assert command("import-tmva", folder / f"{name}.weights.xml", "-o", tmp_path / "run").returncode == 0
    run, answers = hl.load(tmp_path / "run"), pd.read_csv(folder / "reader_scores.csv")
    events = answers.filter(regex="^var").astype(np.float32)
    expected = answers.filter(regex=f"^{name}").to_numpy().squeeze()
    x = events.eval("myvar1 = var1 + var2\nmyvar2 = var1 - var2")[run.features]
    for scores in (run.predict(events).to_numpy().squeeze(), *exported_scores(run, "tmva", tmp_path, x)):
        assert_allclose(scores, expected, **{"rtol" if name == "regression" else "atol": 1e-5})


GOOD = weights(split(1, leaf(-1), split(2, leaf(0.5), leaf(1))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BDT::", "MLP::", "the method is MLP"),
        (">Grad<", ">AdaBoostR2<", "BoostType=AdaBoostR2"),
        (">False<", ">True<", "DoPreselection"),
        ('NCoef="0"', 'NCoef="2"', "UseFisherCuts"),
        ("</Transformations>", '<Transform Name="Gauss"/></Transformations>', "transformation Gauss"),
        ('IVar="0"', 'IVar="1"', "does not list"),
        ('NTrees="1"', 'NTrees="2"', "announces 2"),
        ("</MethodSetup>", "", "well-formed"),
        ("<MethodSetup", '<!DOCTYPE a [<!ENTITY b "c">]><MethodSetup', "DOCTYPE"),
        ("<Options>", "<Options>" + "<a>" * 10**5, "nested"),
    ],
    ids=lambda text: text[:16],
)
def test_what_cannot_be_reproduced_is_refused_by_name(old, new, message, tmp_path):
    with pytest.raises(hl.InputError, match=message):
        imported(GOOD.replace(old, new), tmp_path)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(list(re.finditer(r'\w+="[^"]*"', GOOD))),
    st.sampled_from([None, "", "-1", "0", "1e99", "nan", "x", "9" * 30, "l", "0.5"]),
)
def test_a_damaged_attribute_gives_scores_or_a_message(tmp_path, match, value):
    changed = "" if value is None else f'{match[0].partition("=")[0]}="{value}"'
    try:
        run = imported(GOOD[: match.start()] + changed + GOOD[match.end() :], tmp_path)
        assert np.isfinite(run.predict({"x": [0.0, 1.5, 3.0]}).score).all()
    except hl.InputError as error:
        assert "w.xml" in str(error) or "no column" in str(error)
