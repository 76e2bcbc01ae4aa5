"""Clusters, several devices, stopped jobs, remote files and threads."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import command, gaussians, study
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_allclose

import heplearn as hl
from heplearn import checkpoints
from heplearn.cluster import cluster, spread
from heplearn.events.write import write_table
from heplearn.learn import loop
from heplearn.models import growing

NET = {"type": "mlp", "epochs": 4, "hidden": [16, 16]}
MODELS = {
    "trees": {"rounds": 30},
    "mlp": NET,
    "blend": {},
    "tuned": {"type": "trees", "rounds": 15, "tune": {"trials": 6}},
}


@pytest.fixture
def files(tmp_path):
    frame = gaussians(4000).assign(event=np.arange(4000), kind=np.repeat(["d", "c", "b", "a"], 1000))
    for i in range(8):
        frame[500 * i : 500 * i + 500].to_parquet(tmp_path / f"part{i}.parquet")
    return f"{tmp_path}/part*.parquet"


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_gives_the_results_of_one_process_though_workers_are_killed(files, tmp_path):
    config = {
        "samples": files,
        "label": "label",
        "models": MODELS,
        "split": {"folds": 3},
        "variations": {"up": {"columns": {"x0": "x0 + 1"}}},
    }
    alone = hl.train(config, verbose=False)

    class KillOnce(WorkerPlugin):
        """Kills a worker in the middle of its nth job."""

        def __init__(self, number, marker):
            self.left, self.marker = number, marker

        def transition(self, key, start, finish, **_):
            self.left -= finish == "executing" and "_work" in str(key)
            if self.left == 0 and not self.marker.exists():
                self.marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        client.register_plugin(KillOnce(7, tmp_path / "in training"), name="killer")
        spread = hl.train(config, tmp_path / "run", scheduler=client, verbose=False)
        client.register_plugin(KillOnce(2, tmp_path / "in scoring"), name="killer")
        done = command(
            "apply", "run", "part*.parquet", "-o", "s.parquet", "--scheduler", cluster.scheduler_address, cwd=tmp_path
        )
    assert (tmp_path / "in training").exists() and (tmp_path / "in scoring").exists(), done.stderr
    pd.testing.assert_frame_equal(spread.scores, alone.scores, check_exact=True)
    assert spread.metrics["regions"] == alone.metrics["regions"]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "s.parquet"), alone.predict(files), check_exact=True)


def test_workers_are_started_here_and_their_errors_are_plain(files, tmp_path):
    gaussians(50).assign(event=-1, kind="a").to_parquet(tmp_path / "part9.parquet")
    done = command("train", files, "--label", "label", "--workers", 2, "-o", tmp_path / "run")
    assert done.returncode == 1 and "part9.parquet" in done.stderr and "Traceback" not in done.stderr


def test_local_workers_share_the_threads_and_leave_this_process_as_it_was(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    for name in ("MKL_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"):  # as other tests' own clusters leave them
        monkeypatch.delenv(name, raising=False)
    before = dict(os.environ)
    with cluster(workers=2):
        assert dict(os.environ) == before
        assert list(spread(os.getenv, ["OMP_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"])) == ["1", None]
    assert dict(os.environ) == before


def test_two_processes_train_the_net_of_one(files, tmp_path, monkeypatch):
    (tmp_path / "s.yaml").write_text(
        yaml.safe_dump({"samples": files, "label": "label", "event_id": None, "models": {"net": NET}})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    words = [
        sys.executable,
        "-m",
        "heplearn",
        "train",
        "s.yaml",
        "-o",
        "run",
        "--coordinator",
        address,
        "--processes",
        "2",
    ]
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")  # two processes cannot share one GPU
    both = [subprocess.Popen([*words, "--rank", rank], cwd=tmp_path, stdout=subprocess.DEVNULL) for rank in "01"]
    try:
        assert command("train", "s.yaml", "-o", "alone", cwd=tmp_path).returncode == 0
        assert [process.wait(120) for process in both] == [0, 0]
    finally:
        for process in both:
            process.kill()
    together, alone = (hl.load(tmp_path / name).scores.net for name in ("run", "alone"))
    assert_allclose(together, alone, atol=1e-4)
    assert not together.equals(alone)  # the sums really were split


def test_a_stopped_study_goes_on_from_inside_its_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_APART", 0)
    monkeypatch.setattr(growing, "STAGE_WORK", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    config = {
        "samples": [gaussians(3000)],
        "label": "label",
        "models": {"trees": {"rounds": 140, "learning_rate": 0.01}, "mlp": NET},
    }
    whole, done = hl.train(config, verbose=False), []
    for owner, name in ((loop.Trainer, "epoch"), (growing._Grower, "add_stage")):
        original = getattr(owner, name)

        def counted(*args, original=original, name=name):
            done.append(name)
            if len(done) in (3, 11):
                done[-1] = "stop"
                raise KeyboardInterrupt
            return original(*args)

        monkeypatch.setattr(owner, name, counted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            hl.train(config, tmp_path / "run", resume=True, verbose=False)
    resumed = hl.train(config, tmp_path / "run", resume=True, verbose=False)
    pd.testing.assert_frame_equal(resumed.scores, whole.scores, check_exact=True)
    assert done[-4:] == ["add_stage", "stop", "add_stage", "add_stage"] and done.count("epoch") in (8, 16)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_killed_command_resumes_to_the_same_result(files, tmp_path):
    words = ["train", files, "--label", "label", "--models", "trees,mlp", "--resume", "-o"]
    with subprocess.Popen(
        [sys.executable, "-m", "heplearn", *words, tmp_path / "run"], stdout=subprocess.DEVNULL
    ) as job:
        while len(list(tmp_path.glob("run.unfinished/checkpoints/*.npz"))) < 3 and job.poll() is None:
            threading.Event().wait(0.02)
        job.kill()
    assert not (tmp_path / "run").exists() and command(*words, tmp_path / "run").returncode == 0
    pd.testing.assert_frame_equal(
        hl.load(tmp_path / "run").scores,
        study(files, models=["trees", "mlp"], samples=[files]).scores,
        check_exact=True,
    )


class RangeHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        with open(self.translate_path(self.path), "rb") as file:  # noqa: PTH123
            content = file.read()
        first, last = map(int, self.headers.get("Range", f"=0-{len(content)}").partition("=")[2].split("-"))
        body = content[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(content)}")
        self.end_headers()
        self.wfile.write(body[:100] if "broken" in self.path and 0 < first < len(content) // 2 else body)


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RangeHandler, directory=tmp_path)) as own:
        threading.Thread(target=own.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{own.server_port}"
        own.shutdown()


@pytest.mark.parametrize("name", ["a.root", "a.parquet", "a.h5", "a.csv.gz", "a.npz"])
def test_each_format_is_read_over_http(server, name, tmp_path):
    columns = {key: own.to_numpy() for key, own in gaussians(500).items()}
    np.savez(tmp_path / name, **columns) if name == "a.npz" else write_table(tmp_path / name, [columns])
    pd.testing.assert_frame_equal(hl.read(f"{server}/{name}"), hl.read(tmp_path / name))


def test_a_connection_that_fails_midway_is_named_and_secrets_are_not(server, tmp_path):
    write_table(tmp_path / "a.root", [{key: own.to_numpy() for key, own in gaussians(500).items()}], "Events")
    run = study(f"{server}/a.root?token=hush:Events", tmp_path / "run")
    assert not any(b"hush" in path.read_bytes() for path in run.path.rglob("*.*"))
    assert (
        json.loads((run.path / "provenance.json").read_text())["inputs"][0]["bytes"]
        == (tmp_path / "a.root").stat().st_size
    )
    gaussians(1_000_000).to_parquet(tmp_path / "broken.parquet", row_group_size=50_000)
    for name, cause in (("broken.parquet", "connection failed"), ("absent.root", "no such file")):
        with pytest.raises(hl.InputError, match=f"{name}: cannot be read.*{cause}"):
            run.apply(f"{server}/{name}", tmp_path / "s.root")
    assert not (tmp_path / "s.root").exists()
    with pytest.raises(hl.InputError, match="only by the protocols"):
        hl.read("reference://a.root")


def test_one_thread_bounds_every_library(tmp_path):
    script = """
import os, heplearn as hl
hl.set_threads(1)
import numpy as np, pyarrow, threadpoolctl
x = np.random.default_rng(0).normal(size=(2000, 5))
hl.BlendClassifier(members=[hl.MLPClassifier(epochs=1), hl.TreesClassifier(rounds=10)]).fit(x, x[:, 0] > 0)
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1} and pyarrow.cpu_count() == 1
assert os.environ["PJRT_NPROC"] == "1" and os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "1 or more" in command("apply", "run", "a.root", "-o", "b.root", "--threads", 0).stderr
