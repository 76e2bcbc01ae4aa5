import awkward as ak
import numpy as np
import onnxruntime
import pytest
from conftest import command
from numpy.testing import assert_allclose
from scipy.spatial import cKDTree

import heplearn as hl
from heplearn.events.neighbours import nearest_neighbours
from heplearn.nets.backend import Jax
from heplearn.nets.gnn import GNN, GraphBatch

SMALL = {"width": 16, "rounds": 2, "epochs": 40, "learning_rate": 0.01}


def test_neighbours_agree_with_a_periodic_tree_and_ties_are_all_kept():
    points = np.random.default_rng(0).uniform(0, 2 * np.pi, (50, 2))
    counts, links, _ = nearest_neighbours(np.array([0, 50]), points, np.array([False, True]), 4)
    expected = cKDTree(points, boxsize=[99, 2 * np.pi]).query(points, 5)[1][:, 1:]
    assert counts.tolist() == [0, 200] and (links[:, 0].reshape(50, 4) == np.sort(expected)).all()
    counts, links, _ = nearest_neighbours(np.array([3, 1]), np.array([[0.0], [1], [2], [5]]), np.array([False]), 1)
    assert counts.tolist() == [4, 0] and links.tolist() == [[1, 0], [0, 1], [2, 1], [1, 2]]


def test_graph_convolution_is_kipf_and_wellings():
    rng = np.random.default_rng(0)
    upper, x = np.triu(rng.random((7, 7)) < 0.4, 1), rng.normal(size=(7, 3)).astype("f4")
    net = GNN(
        inputs=(3, 0, 0),
        outputs=2,
        kind="convolution",
        level="node",
        width=5,
        rounds=2,
        aggregation="sum",
        activation="relu",
        typical=(1, 1),
        rng=rng,
    )
    looped = (upper | upper.T) + np.eye(7)
    smooth = looped / np.sqrt(np.outer(looped.sum(0), looped.sum(0)))
    first, second = (block.sender.weight for block in net.blocks)
    batch = GraphBatch(x, None, np.zeros((1, 0)), *np.nonzero(upper | upper.T), np.zeros(7, int))
    assert_allclose(net.forward(batch, Jax(None))[1], smooth @ np.maximum(smooth @ x @ first, 0) @ second, atol=1e-5)


def random_graphs(level, n=300, seed=0):
    """Targets depend on the neighbours, or on both ends of an edge."""
    rng, graphs, targets = np.random.default_rng(seed), [], []
    for count in rng.integers(2, 9, n):
        x, links, overall = rng.normal(size=count), rng.integers(count, size=(2, 2 * count)), rng.normal()
        gains = rng.normal(size=2 * count)
        graphs.append(hl.Graph(x, links, gains, [overall]))
        on_edges = x[links[0]] + gains + overall
        targets.append(
            {
                "edge": on_edges - x[links[1]],
                "node": np.bincount(links[1], on_edges, count),
                "graph": [on_edges.mean()],
            }[level]
        )
    return graphs, np.concatenate(targets)


@pytest.mark.parametrize("level", ["graph", "node", "edge"])
def test_all_six_tasks_are_learnt(level):
    (graphs, y), (fresh, truth) = random_graphs(level), random_graphs(level, seed=1)
    assert hl.GNNRegressor(level=level, random_state=0, **SMALL).fit(graphs, y).score(fresh, truth) > 0.85
    assert hl.GNNClassifier(level=level, random_state=0, **SMALL).fit(graphs, y > 0).score(fresh, truth > 0) > 0.83


def test_one_large_graph_is_learnt_from_the_labels_under_its_mask():
    rng = np.random.default_rng(0)
    y, links = np.arange(600) % 3, rng.integers(600, size=(2, 12_000))
    links = links[:, (y[links[0]] == y[links[1]]) | (rng.random(12_000) < 0.03)]
    graph, known = (
        hl.Graph(np.eye(3)[y] + rng.normal(size=(600, 3)), np.hstack([links, links[::-1]])),
        np.arange(600) < 60,
    )
    model = hl.GNNClassifier(level="node", block="convolution", random_state=0).fit(
        graph, np.where(known, y, -1), mask=known
    )
    assert model.classes_.tolist() == [0, 1, 2] and (model.predict(graph) == y)[~known].mean() > 0.95
    with pytest.raises(hl.InputError, match="does not have"):
        model.predict(hl.Graph(np.eye(3), [[0], [3]]))


def jets(n=500, seed=0):
    """Signal is narrower. Coordinates lie on a grid, so distances tie; some events have no particles."""
    rng = np.random.default_rng(seed)
    label, counts = np.arange(n) % 2, np.append([0, 2, 0], rng.integers(0, 12, n - 3))
    spread = np.repeat(np.where(label, 0.15, 0.5), counts)
    flat = {
        "eta": rng.normal(0, spread).round(1),
        "phi": (rng.normal(0, spread).round(1) + 2 * np.pi) % (2 * np.pi) - np.pi,
    }
    flat |= {"pt": rng.exponential(size=len(spread)), "pdg": rng.choice([-211, 22, 211], len(spread))}
    lists = {name: ak.unflatten(values, counts) for name, values in flat.items()}
    return ak.Array(lists | {"label": label, "event": np.arange(n) // 2, "mu": rng.normal(size=n)})


PARTICLES = {"features": ["eta", "cos(phi)", "pt"], "categories": "pdg", "coordinates": ["eta", "phi"], "neighbours": 3}


def study(events, out=None, gnn=None, **keys):
    models = {"gnn": SMALL | {"epochs": 12} | (gnn or {})}
    config = {"samples": events, "particles": PARTICLES, "models": models, "split": {"folds": 2}}
    return hl.train(config | ({} if "target" in keys else {"label": "label"}) | keys, out, verbose=False)


@pytest.mark.parametrize(
    ("block", "aggregation"), [("general", "sum"), ("edgeconv", "max"), ("convolution", "mean"), ("sets", "mean")]
)
def test_a_score_depends_only_on_the_events_own_particles_in_python_and_onnx(block, aggregation, tmp_path):
    events = jets()
    run = study(events, gnn={"block": block, "aggregation": aggregation}, features=["mu"])
    assert run.metrics["models"]["gnn"]["test"]["auc"] > 0.75
    turned = ak.Array(
        {name: events[name][::-1, ::-1] if events[name].ndim == 2 else events[name][::-1] for name in events.fields}
    )
    assert_allclose(run.predict(turned, chunk_size=77).score[::-1], run.scores.gnn, atol=1e-5)
    assert_allclose(run.predict(events[:3], chunk_size=1).score, run.scores.gnn[:3], atol=1e-5)

    def padded(*columns):
        return np.stack([ak.to_numpy(ak.fill_none(ak.pad_none(c, 15, clip=True), 7)) for c in columns], -1).astype("f4")

    run.export(tmp_path / "gnn.onnx")
    inputs = {
        "particles": padded(events.eta, np.cos(events.phi), events.pt, events.pdg),
        "coordinates": padded(events.eta, events.phi),
    }
    inputs |= {
        "mask": np.arange(15) < np.asarray(ak.num(events.pt))[:, None],
        "features": np.asarray(events.mu, "f4")[:, None],
    }
    (scores,) = onnxruntime.InferenceSession(tmp_path / "gnn.onnx").run(
        None, inputs | {"event_id": np.asarray(events.event, "u8")}
    )
    assert_allclose(scores, run.scores.gnn, atol=1e-5)


def test_the_jet_preset_ignores_padding_and_turns_about_the_beam():
    events = jets()
    columns = [ak.to_numpy(ak.fill_none(ak.pad_none(events[name], 12, clip=True), 0)) for name in ("pt", "eta", "phi")]
    table = {"p": np.stack(columns, -1), "label": np.asarray(events.label), "event": np.asarray(events.event)}
    particles = {"jet": {"pt": "p[:, 0]", "y": "p[:, 1]", "phi": "p[:, 2]"}, "neighbours": 12}
    run = study([{"files": table}], particles=particles)
    assert run.metrics["models"]["gnn"]["test"]["auc"] > 0.85
    moved = table | {"p": np.pad(table["p"] + np.arange(3), ((0, 0), (0, 5), (0, 0)))}
    assert_allclose(run.predict(moved).score, run.scores.gnn, atol=1e-4)


def test_node_scores_line_up_with_the_files_lists(tmp_path):
    events = jets()
    ak.to_parquet(events, tmp_path / "events.parquet", extensionarray=False)
    study(events, tmp_path / "run", level="node", label="pt > 1", particles=PARTICLES | {"mask": "pdg != 22"})
    assert command("apply", "run", "events.parquet", "-o", "out.root", cwd=tmp_path).returncode == 0
    scores, run = hl.read(tmp_path / "out.root", ["score"]).score, hl.load(tmp_path / "run")
    assert ak.all(np.isnan(scores) == (events.pdg == 22))
    assert_allclose(ak.flatten(scores[events.pdg != 22]), run.scores.gnn, atol=1e-5)
    assert hl.metrics.auc(*(ak.flatten(values[events.pdg != 22]) for values in (events.pt > 1, scores))) > 0.97
    assert "differs from Python" in run.export(tmp_path / "nodes.onnx")


def test_edges_are_scored_whether_found_or_listed(tmp_path):
    events = jets()
    run = study(events, gnn={"epochs": 40}, level="edge", label="pdg", event_id=None, split={})
    found = run.predict(events)
    is_true = (events.pdg[found.sender] == events.pdg[found.receiver]) & (events.pdg[found.sender] > 0)
    assert hl.metrics.auc(ak.flatten(is_true), ak.flatten(found.score)) > 0.95
    assert "differs from Python" in run.export(tmp_path / "found.onnx")
    listed = ak.Array({"pt": events.pt, "a": found.sender, "b": found.receiver, "event": events.event})
    particles = {"features": ["pt"], "edges": {"senders": "a", "receivers": "b", "features": ["a - b"]}}
    run = study(listed, tmp_path / "run", level="edge", target="pt[a] - pt[b]", particles=particles)
    assert run.metrics["models"]["gnn"]["test"]["r2"] > 0.9
    assert "differs from Python" in run.export(tmp_path / "listed.onnx")


def test_a_table_of_pulses_is_joined_to_its_events(data, tmp_path):
    events, pulses = (f"{data}/neutrino_prometheus/{name}/*.parquet" for name in ("mc_truth", "total"))
    position = [f"sensor_pos_{axis}" for axis in "xyz"]
    samples = [{"files": events, "hits": {"files": pulses, "key": "event_no"}}]
    particles = {"features": [*position, "t"], "coordinates": position}
    run = study(
        samples,
        tmp_path / "run",
        particles=particles,
        target="injection_zenith",
        spectators={"n": "Length$(t)"},
        event_id=None,
        split={},
    )
    assert (len(run.scores), run.scores.n.sum(), run.scores.n.min(), run.scores.n.max()) == (50, 1872, 3, 99)
    assert command("apply", "run", events, "--hits", pulses, "-o", "out.csv", cwd=tmp_path).returncode == 0
    assert_allclose(hl.read(tmp_path / "out.csv").prediction, run.scores.gnn, atol=1e-5)
    own = tmp_path / "pulses.csv"
    hl.read(pulses).to_csv(own, index=False)
    before = own.read_bytes()
    with pytest.raises(hl.InputError, match="one of the input files"):
        run.apply(events, own, hits=own, overwrite=True)
    assert own.read_bytes() == before
