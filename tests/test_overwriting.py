"""Nothing of the user's is touched, by any command that writes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pytest
from commands import COMMANDS, STORED, contents, heplearn, succeed
from conftest import gaussians, study
from test_tmva import GOOD

import heplearn as hl
from heplearn.events.source import Source
from heplearn.outputs import new_file
from heplearn.receipts import RECEIPT, Receipt, file_digest
from heplearn.report import canvas
from heplearn.report.page import Page
from heplearn.scratch import ScratchFolder


class Writer(NamedTuple):
    """A command without its output, which `option` names. `inputs` are what it reads."""

    line: str
    out: str
    inputs: tuple[str, ...] = ()
    option: str = "-o"

    def to(self, out, more="--overwrite"):
        return f"{self.line} {self.option} {out} {more}"


FOLDERS = {
    "demo": Writer("demo", "out"),
    "train": Writer("train study.yaml", "out", ("study.yaml", "a.parquet", "friend.parquet")),
    "import-tmva": Writer("import-tmva w.xml", "out", ("w.xml",)),
    "check": Writer(
        "check run a.parquet --friend friend.parquet",
        "out",
        ("a.parquet", "friend.parquet", "run/metrics.json"),
    ),
    "explore": Writer("explore 'a.par*' --clusters 2", "out", ("a.parquet",)),
    "reweight": Writer(
        "reweight --source a.parquet --reference b.parquet --features x0", "out", ("a.parquet", "b.parquet")
    ),
    "agent": Writer("agent heplearn/BeamLine-v0 --config agent.yaml", "out", ("agent.yaml",)),
}
FILES = {
    "inspect": Writer("inspect a.parquet", "out.yaml", ("a.parquet",), "--config"),
    "apply": Writer(
        "apply run 'a.par*' --friend friend.parquet",
        "out.parquet",
        ("a.parquet", "friend.parquet", "run/scores.parquet"),
    ),
    "export": Writer("export run", "out.onnx", ("run/models/fisher.npz",)),
    "generate": Writer("generate gan --conditions a.parquet", "out.parquet", ("a.parquet", "gan/models/gan.npz")),
}
WRITERS = FOLDERS | FILES
FRAME = gaussians(400)


def test_every_command_is_listed():
    assert set(WRITERS) == COMMANDS


@pytest.fixture(scope="module", autouse=True)
def quick():
    """One plot a page, small forests for reweighting, and a ready-made model for the demo."""

    def write(page, *args, usual=Page.write):
        items = (item for section in page.sections.values() for item in section if isinstance(item, canvas.Plot))
        usual(Page(page.title, page.verdict, {"Plot": islice(items, 1)}), *args)

    def train(config, out=None, usual=hl.train, **options):
        is_demo = isinstance(config, Path) and (config.parent / "signal.root").exists()
        return hl.import_tmva("w.xml", out) if is_demo else usual(config, out, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Page, "write", write)
        patch.setattr(hl, "train", train, raising=False)
        patch.setattr("heplearn.demo._PROCESSES", {"signal": (200, 20)})
        patch.setattr("heplearn.models.reweighter.BlendClassifier", lambda **_: hl.TreesClassifier(rounds=3))
        yield


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, quick):
    folder = tmp_path_factory.mktemp("inputs")
    FRAME.to_parquet(folder / "a.parquet")
    gaussians(400, seed=1).to_parquet(folder / "b.parquet")
    gaussians(400, seed=2)[["x0"]].rename(columns={"x0": "extra"}).to_parquet(folder / "friend.parquet")
    samples = [{"files": "a.parquet", "friends": "friend.parquet"}]
    (folder / "study.yaml").write_text(json.dumps({"samples": samples, "label": "label", "models": "fisher"}))
    (folder / "agent.yaml").write_text("steps: 500\nhidden: [4]\nepisodes: 2\n")
    (folder / "w.xml").write_text(GOOD)
    shutil.copytree(STORED / "generator", folder / "gan")
    hl.train(folder / "study.yaml", folder / "run", verbose=False)
    return folder


@pytest.fixture
def here(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    return Path.cwd()


def assert_refused(line, message):
    before = contents(Path.cwd())
    assert message in (heplearn(line).refusal or "no refusal")
    assert contents(Path.cwd()) == before


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_is_replaced_only_if_it_holds_what_the_command_wrote(name, here):
    writer, out = FOLDERS[name], here / "out"
    succeed(writer.to("out", ""))
    written = {path for path in out.rglob("*") if path.is_file() and path.name != RECEIPT}
    assert_refused(writer.to("out", ""), "--overwrite")
    like_ours = ["plots/fig3.pdf", "models/mine.json", "tuning/best.json", "fit/workspace_mine.json", ".notes"]
    for foreign in [*like_ours, "run/plots/fig3.pdf", "events.parquet", "scores.parquet", "config.yaml"]:
        if (out / foreign) not in written:
            (out / foreign).parent.mkdir(parents=True, exist_ok=True)
            (out / foreign).write_text("mine")
            assert_refused(writer.to("out"), foreign)
            (out / foreign).unlink()
    for path in written:
        ours = path.read_bytes()
        path.write_bytes(ours + b" ")
        assert_refused(writer.to("out"), path.name)
        (here / "elsewhere").write_bytes(ours)
        path.unlink()
        path.symlink_to(here / "elsewhere")
        assert_refused(writer.to("out"), path.name)
        (here / "elsewhere").replace(path)
    before = contents(here)
    succeed(writer.to("out"))
    assert {path for path in out.rglob("*") if path.is_file() and path.name != RECEIPT} == written
    assert {k: v for k, v in contents(here).items() if not k.startswith("out/")}.items() <= before.items()


@pytest.mark.parametrize(("name", "given"), [(name, one) for name in FOLDERS for one in FOLDERS[name].inputs])
def test_a_folder_that_holds_an_input_is_not_replaced(name, given, here):
    writer = FOLDERS[name]
    assert_refused(writer.to(given), "is a file")
    assert_refused(writer.to(Path(given).parent), "not replaced")
    # Even if the input is a file that this very command wrote there.
    (here / "out").mkdir()
    (here / given).replace(here / "out" / "earlier")
    (here / given).symlink_to(here / "out" / "earlier")
    kind = {"check": "report", "explore": "exploration"}.get(name, "run")
    Receipt(kind, {"earlier": file_digest(here / "out" / "earlier")}).write(here / "out")
    assert_refused(writer.to("out"), "is one of the input files")


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_replaced_only_when_asked_and_never_if_it_is_an_input(name, here):
    writer, out = FILES[name], here / FILES[name].out
    for given in writer.inputs:
        for link in (out.symlink_to, out.hardlink_to):
            link(here / given)
            assert_refused(writer.to(out.name), "is one of the input files")
            out.unlink()
        if name == "inspect" or given.endswith(out.suffix):
            cause = "is the name of a file of events" if name == "inspect" else "is one of the input files"
            assert_refused(writer.to(f"run/../{given}"), cause)
    out.symlink_to("nowhere")
    assert_refused(writer.to(out.name, ""), "--overwrite")
    before = contents(here)
    succeed(writer.to(out.name))
    assert contents(here) == before | {out.name: out.read_bytes()}


def test_explore_does_not_replace_the_table_that_it_wrote_and_now_reads(here):
    succeed("explore a.parquet --clusters 2 -o out")
    assert_refused("explore out/events.parquet --clusters 2 -o out --overwrite", "is one of the input files")


def test_a_report_does_not_replace_a_run(here):
    shutil.copytree("run", "other")
    assert_refused("check run a.parquet --friend friend.parquet -o other --overwrite", "not replaced")


def test_a_run_is_trained_again_from_its_own_config_which_stays(here):
    config = here / "run" / "config.yaml"
    succeed("train run/config.yaml -o run --overwrite")
    assert not (here / "run" / "config.settled.yaml").exists()
    succeed("train study.yaml -o run --overwrite")
    config.write_text(edited := f"# with a cut\n{config.read_text()}cut: x0 > -1\n")
    for _ in range(2):
        succeed("train run/config.yaml -o run --overwrite")
    assert config.read_text() == edited
    assert "cut: x0 > -1" in (here / "run" / "config.settled.yaml").read_text()
    assert len(hl.load("run").scores) == (FRAME.x0 > -1).sum()
    assert_refused("train study.yaml -o run --overwrite", "config.yaml")


def test_a_run_without_a_receipt_is_known_by_its_manifest_and_figures(here):
    (here / "run" / RECEIPT).unlink()
    for foreign in ("plots/fig3.pdf", "models/mine.json"):
        (here / "run" / foreign).write_text("mine")
        assert_refused("train study.yaml -o run --overwrite", foreign)
        (here / "run" / foreign).unlink()
    written = (here / "run" / "config.yaml").stat().st_mtime
    os.utime(here / "run" / "config.yaml", (written, written + 600))
    assert_refused("train study.yaml -o run --overwrite", "config.yaml")
    os.utime(here / "run" / "config.yaml", (written, written))
    succeed("train a.parquet --label label --models cuts -o run --overwrite")
    assert not (here / "run" / "models" / "fisher.npz").exists()


def test_unfinished_work_and_caches_go_and_the_users_files_among_them_stay(here):
    mine = ["checkpoints/mine.npz", "tuning/mine.json", "heplearn-cache-mine/notes"]
    for name in [*mine, f"checkpoints/{'0' * 24}.npz"]:
        (here / "out.unfinished" / name).parent.mkdir(parents=True, exist_ok=True)
        (here / "out.unfinished" / name).write_text("mine")
    models = {"trees": {"rounds": 3, "leaves": [2, 4]}}
    for overwrite in (False, True):
        hl.train({"samples": FRAME, "label": "label", "models": models}, "out", overwrite=overwrite, verbose=False)
    assert {name for name, content in contents(here / "out.unfinished").items() if content} == set(mine)
    assert len(list((here / "out" / "tuning").iterdir())) == 1


def test_the_working_folder_can_be_the_output_and_stays_valid(here, monkeypatch):
    (here / "out").mkdir(0o750)
    monkeypatch.chdir("out")
    before = Path.cwd().stat()
    for more in ("", "--overwrite"):
        succeed(f"train ../study.yaml -o . {more}")
    assert hl.load(".").best == "fisher"
    assert ((here / "out").stat().st_ino, (here / "out").stat().st_mode) == (before.st_ino, before.st_mode)
    assert not (here / "out.unfinished").exists()


def test_a_file_that_comes_during_the_work_stays_and_costs_nothing(here, monkeypatch):
    monkeypatch.setattr("heplearn.api.verbs.write_provenance", lambda *_: (here / "run" / "job.log").write_text("mine"))
    succeed("import-tmva w.xml -o run --overwrite")
    assert (hl.load("run").best, (here / "run" / "job.log").read_text()) == ("tmva", "mine")


@pytest.mark.parametrize("failing", [0, 5, 12, 14])
def test_a_failure_while_files_are_exchanged_leaves_the_earlier_run(failing, here, monkeypatch):
    before, calls = contents(here), iter(range(100))

    def rename(path, target, usual=Path.rename):
        usual(path, target)
        if next(calls) == failing:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt):
        hl.import_tmva("w.xml", "run", overwrite=True)
    assert contents(here) == before


KILLED = """
import os, signal
from pathlib import Path
from heplearn.scratch import ScratchFolder
held = [ScratchFolder(Path(parent), prefix) for parent, prefix in [
    (".", ".heplearn-"), ("run", ".heplearn-"), ("run.unfinished", "heplearn-cache-"),
    ("run.unfinished/checkpoints", ".heplearn-"),
]]
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_what_a_killed_process_left_is_cleared_but_not_the_work_of_a_live_one(here):
    before = set(contents(here))
    with new_file(here / "live.txt") as live:
        live.write_text("busy")
        assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == -signal.SIGKILL
        assert len(list(here.rglob("*heplearn-*/"))) >= 5
        study(FRAME, "other")
        succeed("train study.yaml -o run --overwrite")
    assert {name for name in contents(here) if not name.startswith("other")} == before | {"live.txt"}


def test_another_machines_folder_is_cleared_only_by_a_job_with_its_output(tmp_path):
    (theirs := tmp_path / ".heplearn-theirs").mkdir()
    (theirs / ".heplearn-lock").write_text(json.dumps({"host": "another machine", "purpose": "a.root"}))
    ScratchFolder(tmp_path, ".heplearn-", "b.root").close()
    assert theirs.exists()
    ScratchFolder(tmp_path, ".heplearn-", "a.root").close()
    assert not list(tmp_path.iterdir())


def replaced(path):
    path.with_suffix(".new").write_bytes(path.read_bytes())
    path.with_suffix(".new").replace(path)


def rewritten_with_its_date(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(100)
        file.write(b"\0\1")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def after_reading(monkeypatch, action):
    """Do something once the first source has given its events."""
    pending = [action]

    def chunks(source, *args, usual=Source.chunks, **options):
        whole = list(usual(source, *args, **options))
        while pending:
            pending.pop()()
        yield from whole

    monkeypatch.setattr(Source, "chunks", chunks)


@pytest.mark.parametrize(
    ("name", "given", "change"),
    [(name, "a.parquet", replaced) for name, writer in WRITERS.items() if "a.parquet" in writer.inputs]
    + [("apply", "friend.parquet", change) for change in (replaced, rewritten_with_its_date, Path.unlink)],
)
def test_events_that_change_during_a_command_are_refused(name, given, change, here, monkeypatch):
    after_reading(monkeypatch, lambda: change(here / given))
    before = set(contents(here))
    assert f"{given} was changed" in heplearn(WRITERS[name].to(WRITERS[name].out)).refusal
    assert set(contents(here)) <= before


def test_a_config_may_be_edited_and_events_shared_while_a_study_runs(here, monkeypatch):
    def prepare_the_next():
        (here / "study.yaml").write_text("seed: 1")
        (here / "a.parquet").chmod(0o444)
        (here / "shared.parquet").hardlink_to(here / "a.parquet")

    after_reading(monkeypatch, prepare_the_next)
    assert len(hl.train("study.yaml", verbose=False).scores) == len(FRAME)
