import math

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import heplearn as hl

NAN = math.nan
EVENTS = ak.Array(
    {
        "x": [1.0, -2.0, 3.0],
        "n": np.uint8([2, 0, 3]),
        "pt": [[50.0, 20.0], [], [90.0, 40.0, 10.0]],
        "tag": [[0.9, 0.1], [], [0.2, 0.7, 0.8]],
        "match": [[1, -1], [], [2]],
        "nested": [[[1, 2], [3]], [], [[4]]],
        "a-b": [7, 8, 9],
        "kind": ["e", "mu", "e"],
        "big": np.uint64([2**63 + 1, 2**64 - 1, 2**53 + 1]),
    }
)


def value(text):
    return ak.to_list(hl.read(EVENTS, {"v": text, "_": "pt"})["v"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", [-1, -4, -9]),
        ("2**-x", [0.5, 4, 0.125]),
        ("2^3^2", [512] * 3),
        ("n - 3", [-1, -3, 0]),
        ("-n", [-2, 0, -3]),
        ("n / 2", [1, 0, 1.5]),
        ("5 % n", [1, NAN, 2]),
        ("n * 4000000000 * 4000000000", [3.2e19, 0, 4.8e19]),
        ("x > 0 && n < 3", [1, 0, 0]),
        ("x > 0 and not n < 3 or x == -2", [0, 1, 1]),
        ("!n + 1", [1, 2, 1]),
        ("x > 0 & n > 2", [0, 0, 1]),
        ("~(x > 0)", [0, 1, 0]),
        ("(n & 1) == 1", [0, 0, 1]),
        ("0 < x < 2", [1, 0, 0]),
        ("x > 2 ? 1 : x > 0 ? 2 : 3", [2, 3, 1]),
        ("x if n else 0", [1, 0, 3]),
        ("TMath::Abs(x) + std::pow(n, 2) + np.cos(0)", [6, 3, 13]),
        ("TMath::Pi() - pi + 1.f", [1, 1, 1]),
        ("deltaPhi(3, -3)", [6 - 2 * math.pi] * 3),
        ("pt[0]", [50, NAN, 90]),
        ("pt[-1]", [20, NAN, 10]),
        ("pt[n - 1]", [20, NAN, 10]),
        ("pt[2] != 0", [0, 0, 1]),
        ("Alt$(pt[2], -1)", [-1, -1, 10]),
        ("Sum$(pt)", [70, 0, 140]),
        ("Sum$(pt > 30)", [1, 0, 2]),
        ("Sum$(pt * x)", [70, 0, 420]),
        ("Sum$(pt[:2])", [70, 0, 130]),
        ("Max$(pt)", [50, 0, 90]),
        ("max(pt)", [50, NAN, 90]),
        ("max(x, n)", [2, 0, 3]),
        ("MinIf$(pt, tag > 0.5)", [50, 0, 10]),
        ("Length$(pt[tag > 0.5])", [1, 0, 2]),
        ("pt[tag > 0.5][0]", [50, NAN, 40]),
        ("pt[argmax(tag)]", [50, NAN, 10]),
        ("argmax(log(tag - 0.25))", [NAN, NAN, NAN]),
        ("pt[argmin(log(tag - 0.15))]", [NAN, NAN, 90]),
        ("pt[match][0]", [20, NAN, 10]),
        ("pt[match][1]", [NAN, NAN, NAN]),
        ("any(pt > 60)", [0, 0, 1]),
        ("Sum$(nested)", [6, 0, 4]),
        ("nested[0][1]", [2, NAN, NAN]),
        ("a-b", [7, 8, 9]),
        ("`a-b` - X", [6, 10, 6]),
        ("kind == 'e'", [1, 0, 1]),
        ("big % 10", [9, 5, 3]),
        ("big == 9007199254740992", [0, 0, 0]),
        ("Entry$", [0, 1, 2]),
        ("Sum$(pt + Sum$(2))", [74, 0, 146]),
        ("Sum$((tag > 0.5 ? 'b' : 'light') == 'b')", [1, 0, 2]),
    ],
)
def test_meaning(text, expected):
    assert_allclose(np.array(value(text), float), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ptt[0]", "Did you mean 'pt'"),
        ("sqr(x)", "Did you mean 'sqrt'"),
        ("log(x, 2)", "takes 1"),
        ("x = 1", "Compare with '=='"),
        ("(x + 1", r"expected '\)'"),
        ("n & 1 == 1", "Add brackets"),
        ("pt + match", "different lengths"),
        ("x[0]", "not a list"),
        ("kind > 1", "text"),
        ("pt[tag > 0 ? 'a' : 'b']", "may not be text"),
        ("pt[:pt]", "whole numbers"),
        ("__import__('os').system('true')", "expected an operator"),
        ("(" * 5000 + "x" + ")" * 5000, "may nest"),
        ("x" + "+x" * 5000, "may nest"),
        ("x" * 30000, "characters"),
    ],
    ids=lambda text: text[:20],
)
def test_refusal(text, message):
    with pytest.raises(hl.InputError, match=message):
        value(text)


def test_the_longest_allowed_chain_is_evaluated():
    assert value("x" + "+x" * 198)[0] == 199


formulas = st.recursive(
    st.sampled_from(["x", "n", "2", "0.5"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", " - ", " * "]), inner).map("".join),
        inner.map("({})".format),
        inner.map("-{}".format),
        inner.map("abs({})**2".format),
    ),
    max_leaves=8,
)


@given(formulas)
def test_arithmetic_agrees_with_python(text):
    assert_allclose(value(text), [eval(text, {"x": e["x"], "n": float(e["n"])}) for e in EVENTS.to_list()])


TOKENS = [
    *EVENTS.fields,
    *"()[],:?+-*/%^<>!&|`'",
    "==",
    "~",
    "<<",
    " if ",
    " else ",
    "0",
    "2.5",
    "Sum$(",
    "max(",
    "Alt$(",
]


@given(st.lists(st.sampled_from(TOKENS), max_size=7).map("".join))
def test_any_text_gives_a_value_an_event_or_a_message(text):
    try:
        assert len(value(text)) == 3
    except hl.InputError as error:
        assert "expression" in str(error)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fmod(big, 2)", [1, 1, 1]),
        ("n & ~2", [0, 0, 1]),
        ("~1 & big", [2**63, 2**64 - 2, 2**53]),
        ("big & (1 << 63)", [2**63, 2**63, 0]),
        ("(x > 0) & ~(n > 2)", [True, False, False]),
        ("(x > 0) & ~(n & 1)", [1, 0, 0]),
        ("~(n & 1)", [True, True, False]),
    ],
)
def test_bits_are_those_of_python_integers(text, expected):
    assert value(text) == expected


def test_an_integer_never_loses_its_last_digits_in_silence(tmp_path):
    odd = 2**60 + 1
    table = ak.Array({"id": [odd, None, 3], "bits": [[odd], [], [2]], "gaps": [[odd, None], [], [1]]})
    ak.to_parquet(table, tmp_path / "a.parquet", extensionarray=False)
    (tmp_path / "a.csv").write_text(f"id,x\n{odd},1\n,2\n")
    cases = [(table, text) for text in ("id", "gaps", "bits[0] & 1", "max(bits) & 1", "Max$(bits) % 2")]
    others = tmp_path / "a.parquet", tmp_path / "a.csv", pd.DataFrame({"id": pd.array([odd, None], "Int64")})
    for events, text in [*cases, *((events, "id") for events in others)]:
        with pytest.raises(hl.InputError, match=r"above 2\*\*53"):
            hl.read(events, text)
    assert_allclose(hl.read(table, {"v": "(bits & 1)[0]"}).v, [1, NAN, 0])
    with pytest.raises(hl.InputError, match="~ is for conditions"):
        value("~n")


@pytest.mark.parametrize("text", ["x > 0 == 1", "x > 0 != n > 0", "x == n == 1", "0 < x > n"])
def test_a_chain_of_comparisons_must_be_a_range(text):
    with pytest.raises(hl.InputError, match="ROOT and Python disagree"):
        value(text)


JETS = ak.Array(
    {
        "Jet_pt": [[50.0, 100.0, 20.0], [40.0, 35.0], [], [60.0]],
        "Jet_eta": [[1.0, 3.0, 0.0], [0.5, 0.1], [], [4.0]],
        "Jet_isGood": [[1, 0, 0], [1, 1], [], [0]],
        "Jet_b": [[1, 0, 0], [1, 1], [], [1]],
        "Jet_q": [[1, 0, 0], [1, 1], [], [0]],
        "Jet_bits": [[6, 0, 2], [2, 0], [], [4]],
        "Jet_rank": [[1, 0, 2], [0, 1], [], [0]],
        "Muon_jetIdx": [[1, 0, 0], [1, 1], [], [0]],
        "goodJets": [[0], [0, 1], [], []],
    }
)


@pytest.mark.parametrize("chunk_size", [1, 2, None])
@pytest.mark.parametrize(
    ("key", "sums"),
    [
        ("(Jet_pt > 30) * (abs(Jet_eta) < 2.4)", [50, 75, 0, 0]),
        ("(Jet_pt > 70) + (abs(Jet_eta) > 0.7)", [150, 0, 0, 60]),
        ("1 - (Jet_pt > 45)", [20, 75, 0, 0]),
        ("Jet_pt > 45 ? 1 : 0", [150, 0, 0, 60]),
        ("Jet_bits & 2", [70, 40, 0, 0]),
        ("Jet_isGood", [50, 75, 0, 0]),
        ("Jet_isGood * (Jet_pt > 38)", [50, 40, 0, 0]),
        ("Jet_b", [50, 75, 0, 60]),
        ("Muon_jetIdx", [200, 70, 0, 60]),
        ("Jet_rank", [170, 75, 0, 60]),
        ("goodJets", [50, 75, 0, 0]),
    ],
)
def test_numbers_in_brackets_are_a_mask_or_positions_in_every_chunk(key, sums, chunk_size):
    assert hl.read(JETS, {"sum": f"Sum$(Jet_pt[{key}])"}, chunk_size=chunk_size)["sum"].tolist() == sums


@pytest.mark.parametrize("column", ["Jet_q", "Jet_bits"])
def test_numbers_that_could_be_either_are_asked_about(column):
    with pytest.raises(hl.InputError, match="a mask or positions"):
        hl.read(JETS, [f"Jet_pt[{column}]"])
    both = hl.read(JETS, ["Sum$(Jet_pt[Jet_q != 0])", "Sum$(Take(Jet_pt, Jet_q))"])
    assert both.iloc[0].tolist() == [50, 200]
