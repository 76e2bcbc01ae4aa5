import gzip
import pickle
import warnings
from functools import partial

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

import heplearn as hl
from heplearn.events.formats import open_every_table
from heplearn.events.summary import summarise
from heplearn.events.write import write_table

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "pt": rng.exponential(30, 1000),
        "event": np.arange(1000, dtype=np.uint64) + np.uint64(2**63),
        "ok": rng.random(1000) < 0.5,
        "kind": rng.choice(["e", "mu"], 1000),
    }
)
ARRAYS = {name: np.asarray(FRAME[name], "S2" if name == "kind" else None) for name in FRAME}
RECORDS = np.rec.fromarrays(list(ARRAYS.values()), names=list(ARRAYS))
AWKWARD = ak.Array({**ARRAYS, "kind": FRAME["kind"].tolist()})


def root_file(path, method):
    with uproot.recreate(path) as file:
        if method == "mktree":
            file.mktree("T", {name: AWKWARD[name].type.content for name in FRAME})
            for start in range(0, 1000, 170):
                file["T"].extend({name: AWKWARD[name][start : start + 170] for name in FRAME})
        else:
            file.mkrntuple("T", AWKWARD)


def hdf5_file(path, datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def pandas_file(path, frame, layout, **options):
    with warnings.catch_warnings(action="ignore"):
        frame.to_hdf(path, key="frame", format=layout, **options)


WRITERS = {
    "tree.root": lambda path: root_file(path, "mktree"),
    "rntuple.root": lambda path: root_file(path, "mkrntuple"),
    "a.parquet": FRAME.to_parquet,
    "categories.parquet": FRAME.astype({"kind": "category"}).to_parquet,
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.TSV.gz": lambda path: FRAME.to_csv(path, sep="\t"),
    "a.npz": lambda path: np.savez_compressed(path, **ARRAYS),
    "records.npz": lambda path: np.savez(path, events=RECORDS),
    "datasets.h5": lambda path: hdf5_file(path, {f"group/{name}": array for name, array in ARRAYS.items()}),
    "records.h5": lambda path: hdf5_file(path, {"events": RECORDS}),
    "fixed.h5": lambda path: pandas_file(path, FRAME, "fixed"),
    "table.h5": lambda path: pandas_file(path, FRAME, "table"),
    "categories.h5": lambda path: pandas_file(path, FRAME.astype({"kind": "category"}), "table"),
}


def check_reading(source):
    got = hl.read(source, ["log(pt)", "event", "kind", "Entry$"], cut="pt > 20 && ok", chunk_size=300)
    wanted = FRAME[(FRAME.pt > 20) & FRAME.ok]
    assert_array_equal(got["log(pt)"], np.log(wanted.pt))
    assert got["event"].tolist() == wanted.event.tolist()
    assert got["kind"].tolist() == wanted.kind.tolist()
    assert_array_equal(got["Entry$"], wanted.index)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(name, tmp_path):
    WRITERS[name](tmp_path / name)
    folder = tmp_path / "été 12:30 [a]"
    folder.mkdir()
    check_reading((tmp_path / name).rename(folder / name))


@pytest.mark.parametrize("table", [FRAME, AWKWARD, RECORDS, ARRAYS], ids=lambda table: type(table).__name__)
def test_tables_in_memory(table):
    check_reading(table)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.csv"])
def test_a_truncated_file_is_named(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(hl.InputError, match=rf"{name}.*truncated"):
        hl.read(path)


@pytest.mark.parametrize("suffix", ["root", "parquet", "h5", "csv", "tsv.gz"])
def test_what_is_written_reads_back(suffix, tmp_path):
    columns = {name: FRAME[name].to_numpy() for name in FRAME}
    chunks = [{name: values[a:b] for name, values in columns.items()} for a, b in [(0, 0), (0, 10), (10, 1000)]]
    assert write_table(tmp_path / f"out.{suffix}", chunks) == 1000
    check_reading(tmp_path / f"out.{suffix}")


def test_root_output_is_a_ttree_and_keeps_lists(tmp_path):
    write_table(tmp_path / "out.root", [{"pt": ak.Array([[1.0, 2.0], []])}])
    with uproot.open(tmp_path / "out.root") as file:
        assert file.classnames() == {"scores;1": "TTree"}
        assert file["scores"]["pt"].array().to_list() == [[1, 2], []]


def test_a_lone_array_is_a_column_and_units_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(24.0).reshape(4, 3, 2))
    assert hl.read(tmp_path / "x.npy", {"a": "values[:, 1][2]"}).a.tolist() == [5, 11, 17, 23]
    (tmp_path / "t.csv").write_text("a,b\n-,-\n1,2\n")
    with pytest.raises(hl.InputError, match="units"):
        hl.read(tmp_path / "t.csv")


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "out.csv", [{"=name": np.array(["=1+1", "a"], object), "x": np.array([-1, 2])}])
    assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == {"'=name": ["'=1+1", "a"], "x": [-1, 2]}


def test_a_pickle_in_an_event_file_does_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    pandas_file(tmp_path / "a.h5", FRAME, "table")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["frame"].attrs["values_cols"] = np.bytes_(pickle.dumps(Trap(), 0))
    with pytest.raises(hl.InputError, match="pickled"):
        hl.read(tmp_path / "a.h5")
    assert not (tmp_path / "sprung").exists()


CLEAN = "pt,n,label\n1.5,2,s\n,3,b\n-2.25,4,s\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",3", "nan,3").replace(",", "   "),
        CLEAN.replace(",3", "N/A,3").replace(",", ", ").replace("-", "−"),
        CLEAN.replace("pt,n,label", " PT ,N,Label").rstrip(),
        CLEAN.replace("b\n", "b\n\n,,\n# a comment, with a comma\n  \n") + ",,\n",
        CLEAN.replace("\n", ",\n"),
        "My events\n\n" + CLEAN,
        "#made today\n#" + CLEAN + "#the end\n",
        "My events,,\nRun 3,,\n,,\n" + CLEAN,
        "Selected events, run 3, preliminary\n" + CLEAN,
        "# made today\n# " + CLEAN,
        '"pt","n","label"\n"1,5","2","s"\n"","3","b"\n"-2,25","4","s"\n',
    ],
)
def test_text_as_people_save_it(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    got = hl.read(tmp_path / "a.csv", ["pt", "n", "label"])
    assert_array_equal(got.pt, [1.5, np.nan, -2.25])
    assert (got.n.tolist(), got.label.tolist()) == ([2, 3, 4], ["s", "b", "s"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1.5", "1.5 GeV") + "3,4,b\n", "'pt' holds numbers, but entry 0 is '1.5 GeV'"),
        ("pt\tn\n1,234\t1\n2,500\t2\n", "thousands"),
        ("pt;n\n1,5;1\n2.5;2\n", "one decimal mark"),
        (CLEAN + "#DIV/0!,2,s\n", "entry 3 is '#DIV/0!'"),
        (CLEAN + "1.0,2", "has 2 cells, not 3"),
        (CLEAN.partition("\n")[2], "no header line"),
        (CLEAN.replace("n,", "pt,"), "'pt' more than once"),
        (CLEAN.replace(",s\n", ',"s\n'), "quote that is not closed"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("", "empty"),
    ],
)
def test_ambiguous_text_gets_a_message(content, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(hl.InputError, match=message):
        hl.read(tmp_path / "a.csv", ["pt"])


def test_late_rows_of_a_long_text_file_follow_the_same_rules(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,1\n" * 200_000 + b"2.5,oops\n"))
    assert hl.read(tmp_path / "a.csv.gz", ["x"]).x.sum() == 200_002.5
    with pytest.raises(hl.InputError, match="entry 200000 is 'oops'"):
        hl.read(tmp_path / "a.csv.gz", ["y"])


def test_a_glob_names_the_file_that_lacks_the_tree_or_its_branches(tmp_path):
    root_file(tmp_path / "a.root", "mktree")
    with uproot.recreate(tmp_path / "b.root") as file:
        file.mktree("T", {"other": float})
    with pytest.raises(hl.InputError, match=r"b\.root:T.*no column 'pt'"):
        hl.read(f"{tmp_path}/*.root:T", ["pt"])
    with uproot.recreate(tmp_path / "b.root") as file:
        file.mktree("other", {"pt": float})
    with pytest.raises(hl.InputError, match=r"b\.root: there is no tree 'T'"):
        hl.read(f"{tmp_path}/*.root:T", ["pt"])


def test_every_sample_root_file_is_read_or_refused(data):
    problems = {}
    for path in sorted((data / "skhep_root").glob("*.root")):
        try:
            for source in open_every_table(str(path)):
                problems |= {name: s.problem for name, s in summarise(source, 3000).items() if s.problem}
        except hl.InputError as error:
            problems[path.name] = str(error).rpartition(": ")[2]
    assert problems == {"uproot-histograms.root": "holds no tree, so there are no events to read."}


def test_sample_root_files_hold_what_they_should(data):
    folder = data / "skhep_root"
    mass = "sqrt((E1 + E2)^2 - (px1 + px2)^2 - (py1 + py2)^2 - (pz1 + pz2)^2)"
    dimuons = hl.read(folder / "uproot-Zmumu*.root", [mass, "M"], cut="M > 10")
    assert_allclose(dimuons[mass], dimuons["M"], rtol=1e-5)
    objects = hl.read(folder / "uproot-HZZ-objects.root", {"v": "Sum$(muonp4.fP.fX) + MET.fY"}, chunk_size=500)
    assert_allclose(objects.v, hl.read(folder / "uproot-HZZ.root", {"v": "Sum$(Muon_Px) + MET_py"}).v, atol=1e-4)
    for path in folder.glob("*201[25]*.root"):
        counts = hl.read(path, ["nMuon", "Length$(Muon_pt)"], chunk_size=7)
        assert_array_equal(counts["nMuon"], counts["Length$(Muon_pt)"])
    assert (hl.read(folder / "nanoAOD_2015_CMS_Open_Data_ttbar.root", ["genWeight"]).genWeight < 0).sum() == 26
    assert hl.read(folder / "uproot-small-flat-tree.root", {"v": "ArrayInt32[9]"}).v.tolist() == list(range(100))
    assert len(hl.read(folder / "uproot-empty.root")) == 0
    assert len(hl.read(f"{folder}/uproot-issue31.root:T;1")) == 5
    with pytest.raises(hl.InputError, match="several trees"):
        hl.read(folder / "uproot-nesteddirs.root")


def test_an_empty_pandas_frame_has_no_events(tmp_path):
    pandas_file(tmp_path / "empty.h5", FRAME[:0], "fixed")
    pandas_file(tmp_path / "full.h5", FRAME, "fixed")
    assert hl.read(tmp_path / "empty.h5").shape == (0, 4)
    assert len(hl.read(str(tmp_path / "*.h5"), cut="kind == 'e' || pt > 0")) == len(FRAME)


GAPS = pd.DataFrame({"x": [1.0, 2, 3], "kind": ["a", None, "b"]})
GAP_WRITERS = {
    "fixed.h5": lambda path: pandas_file(path, GAPS, "fixed"),
    "nullable.h5": lambda path: pandas_file(path, GAPS.astype({"kind": "string"}), "fixed"),
    "table.h5": lambda path: pandas_file(path, GAPS, "table"),
    "own_word.h5": lambda path: pandas_file(path, GAPS, "table", nan_rep="??"),
    "categories.h5": lambda path: pandas_file(path, GAPS.astype({"kind": "category"}), "table"),
    "a.parquet": GAPS.to_parquet,
    "a.npz": lambda path: np.savez(path, x=GAPS.x, kind=np.array(["a", None, "b"], str)),
    **{f"{word}.csv": partial(GAPS.to_csv, index=False, na_rep=word) for word in ("NA", "nan", "NULL", "None")},
}


@pytest.mark.parametrize("name", GAP_WRITERS)
def test_missing_text_is_missing_in_every_format(name, tmp_path):
    GAP_WRITERS[name](tmp_path / name)
    assert hl.read(tmp_path / name).kind.tolist() == ["a", "", "b"]
    with pytest.raises(hl.InputError, match=r"entry 1 .*needs a label"):
        hl.train({"samples": [tmp_path / name], "label": "kind", "signal": "a"}, verbose=False)


def test_the_word_nan_beside_a_gap_stays_a_word(tmp_path):
    pandas_file(tmp_path / "a.h5", GAPS.assign(kind=["nan", None, "b"]), "table", nan_rep="-")
    assert hl.read(tmp_path / "a.h5").kind.tolist() == ["nan", "", "b"]


def test_a_label_that_was_a_gap_before_it_became_text_is_missing():
    with pytest.raises(hl.InputError, match=r"entry 1 .*needs a label"):
        hl.train({"samples": [GAPS.assign(kind=["a", "nan", "b"])], "label": "kind", "signal": "a"}, verbose=False)


def test_numbers_stored_as_objects_and_columns_of_gaps_are_numbers(tmp_path):
    frame = pd.DataFrame({"some": [1.5, None, 2], "none": [None] * 3}, dtype=object)
    pandas_file(tmp_path / "a.h5", frame, "fixed")
    frame.to_parquet(tmp_path / "a.parquet")
    for name in ("a.h5", "a.parquet"):
        assert_array_equal(hl.read(tmp_path / name, ["2 * some", "none"]), frame.astype(float) * 2)
        assert hl.read(tmp_path / name, cut="none == 'mu'").empty


def test_a_long_list_in_a_cell_reads_back(tmp_path):
    lists = ak.unflatten(np.arange(60_000) / 4, [50_000, 0, 10_000])
    write_table(tmp_path / "a.csv", [{"lists": lists}])
    assert hl.read(tmp_path / "a.csv").lists.tolist() == lists.tolist()
