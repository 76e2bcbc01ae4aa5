import awkward as ak
import jax
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from test_report import rendered

import heplearn as hl
from heplearn.events.formats import open_sources
from heplearn.events.objects import ImageReader
from heplearn.events.select import chunks_for
from heplearn.nets import convolution

SMALL = {"channels": [8, 8], "hidden": [16], "epochs": 12, "batch_size": 32}


def bars(n=600, seed=0):
    """A bar that lies flat in class 0 and stands in class 1, in noise."""
    rng = np.random.default_rng(seed)
    y, images = np.arange(n) % 2, rng.integers(0, 60, (n, 9, 10), dtype=np.uint8)
    for image, label, (row, column) in zip(images, y, rng.integers(5, size=(n, 2)), strict=True):
        image[row : row + 1 + 3 * label, column : column + 4 - 3 * label] += 150
    return images, y


def images_of(table, **layout):
    (source,) = open_sources([table])
    reader = ImageReader(layout, source)
    return reader.read(next(chunks_for(source, reader.expressions)))


@pytest.mark.parametrize(
    ("channels", "side", "padding", "stride"), [(2, 8, 1, 1), (2, 7, 0, 1), (6, 8, 1, 1), (6, 7, 1, 1), (6, 11, 0, 2)]
)
def test_fast_convolution_and_pooling_equal_the_plain_ones_with_their_gradients(channels, side, padding, stride):
    rng = np.random.default_rng(0)
    x, weight = (rng.normal(size=shape).astype("f4") for shape in [(2, side, side, channels), (3, 3, channels, 4)])
    mode = "same" if padding else "valid"
    expected = sum(signal.correlate2d(x[0, ..., c], weight[..., c, 1], mode) for c in range(channels))
    assert_allclose(convolution.convolve(x, weight, 1, padding)[0, ..., 1], expected, atol=1e-5)

    def plain(x, weight):
        maps = convolution._plain(x, weight, stride, padding)
        return jax.lax.reduce_window(maps, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")

    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda pair, f=f: (jax.nn.relu(f(*pair) - 4) ** 2).sum()))((x, weight))
        for f in (lambda *pair: convolution.convolve_and_take_highest(*pair, stride, padding), plain)
    )
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=1e-3)


def test_every_form_of_input_gives_the_same_compact_image():
    pixels = np.random.default_rng(0).integers(200, size=(5, 3, 4, 2))
    flat = pd.DataFrame(pixels.reshape(5, -1)).add_prefix("p")
    forms = [
        images_of({"p": pixels}, column="p", shape=[3, 4]),
        images_of({"p": pixels.reshape(5, -1)}, column="p", shape=[3, 4, 2]),
        images_of({"p": np.moveaxis(pixels, -1, 1).reshape(5, 2, 12)}, column="p", shape=[3, 4]),
        images_of(flat, columns=list(flat), shape=[3, 4]),
    ]
    for images in forms:
        assert images.values.dtype == np.uint8
        assert_array_equal(images.dense(), pixels)
    for table in ({"p": pixels[..., 0].swapaxes(1, 2)}, {"p": pixels.reshape(5, -1)[:, 1:]}):
        with pytest.raises(hl.InputError, match="do not fit"):
            images_of(table, column="p", shape=[3, 4])


def test_hits_are_binned_and_none_is_lost():
    hits = ak.Array({"x": [[0.1, 0.2, 2.9, 99], []], "y": [[0.5, 0.6, 1.5, -99], []], "e": [[1, 2, 4, 8], []]})
    images = images_of(hits, x="x", y="y", value=["e"], bins=[3, 2], range=[[0, 3], [0, 2]])
    assert images[np.array([1, 0])].dense()[..., 0].tolist() == [[[0, 0, 0], [0, 0, 0]], [[3, 0, 8], [0, 0, 4]]]


def test_a_cnn_regresses_from_python_and_checks_its_input():
    images, _ = bars()
    height = (images > 140).argmax(axis=1).max(axis=1).astype(float)
    model = hl.CNNRegressor(**SMALL | {"epochs": 30}, dropout=0, pooling="average", random_state=0).fit(images, height)
    assert model.score(images, height) > 0.8
    assert model.embed(images[:3]).shape == (3, 16)
    with pytest.raises(hl.InputError, match="fitted to inputs of shape"):
        model.predict(images[:, :8])


def test_an_image_study_from_files_to_onnx(tmp_path):
    images, y = bars()
    table = {
        "pixels": np.stack([images, images[::-1]], -1),
        "y": y,
        "event": np.arange(600) // 2,
        "e": np.sin(np.arange(600)),
    }
    np.savez(tmp_path / "events.npz", **table, w=np.where(np.arange(600) % 9, 1, -0.5))
    models = {"cnn": SMALL | {"views": True, "residual": 1, "flips": "both", "shift": 1}}
    config = {"samples": tmp_path / "events.npz", "label": "y", "weight": "w", "features": ["e"], "split": {"folds": 2}}
    hl.train(
        config | {"image": {"column": "pixels", "shape": [9, 10]}, "models": models}, tmp_path / "run", verbose=False
    )
    run = hl.load(tmp_path / "run")
    assert run.metrics["models"]["cnn"]["test"]["auc"] > 0.95
    assert_allclose(run.predict(table, chunk_size=170).score, run.scores.cnn, atol=1e-5)
    run.export(tmp_path / "cnn.onnx")
    inputs = {
        "image": table["pixels"].astype("f4"),
        "features": table["e"][:, None].astype("f4"),
        "event_id": table["event"].astype("u8"),
    }
    session = onnxruntime.InferenceSession(tmp_path / "cnn.onnx")
    assert_allclose(session.run(None, inputs)[0], run.scores.cnn, atol=1e-5)
    assert session.run(None, {name: values[:0] for name, values in inputs.items()})[0].shape == (0,)

    fresh = bars(seed=1)[0]
    same = table | {"pixels": np.stack([fresh, fresh[::-1]], -1)}
    scrambled = same | {
        "pixels": np.random.default_rng(0).permuted(same["pixels"].reshape(600, -1), axis=1).reshape(600, 9, 10, 2)
    }
    familiar, strange = (run.predict(events, novelty=True).novelty for events in (same, scrambled))
    assert 0.4 < familiar.median() < 0.6 and strange.median() < 0.35
    assert [run.check(events, weight="1", verbose=False)["shifted"] for events in (same, scrambled)] == [False, True]
    text = rendered(tmp_path)["text"]
    assert all(title in text for title in ("Mean images", "filters", "feature maps", "Worst mistakes", "Saliency"))


def test_wire_planes_train_as_they_are_stored(data, tmp_path):
    samples = [
        {"label": name, "files": data / "lartpc_larcv" / f"{name}.root", "tree": "image2d_data_tree"}
        for name in ("electron", "proton")
    ]
    image, models = (
        {"column": "_image_v._img", "shape": [256, 256]},
        {"cnn": {"views": True, "epochs": 3, "channels": [4, 4, 4]}},
    )
    run = hl.train(
        {"samples": samples, "image": image, "models": models, "event_id": None}, tmp_path / "run", verbose=False
    )
    assert run.scores.cnn.between(0, 1).all() and run.scores.cnn.nunique() == 20
