import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
from conftest import gaussians, study
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from scipy.ndimage import binary_erosion

import heplearn as hl

HOSTILE = '<script>document.title="x"</script> $a$ & \\frac 日本'

PROBE = """<iframe id="page" style="width: 900px" src="run/report.html"></iframe><pre id="found"></pre><script>
window.onload = () => {
  const page = document.getElementById("page").contentDocument;
  document.getElementById("found").textContent = JSON.stringify({
    text: page.body.innerText, scripts: page.scripts.length, width: page.documentElement.scrollWidth,
    height: page.documentElement.scrollHeight, first: page.querySelector("#verdict, table").id,
    pictures: [...page.images].map(image => [image.src.slice(0, 5), image.naturalWidth > 0]),
  });
};</script>"""


def rendered(folder):
    """Open the report in a browser, and return what the page then holds."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    (folder / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    words = [
        browser,
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        (folder / "probe.html").as_uri(),
    ]
    dom = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout
    page = json.loads(unescape(re.search('<pre id="found">(.*?)</pre>', dom, re.DOTALL)[1]))
    assert page["first"] == "verdict" and page["scripts"] == 0 and page["width"] <= 900
    assert page["pictures"] == [["data:", True]] * len(list((folder / "run" / "plots").glob("*.pdf")))
    return page


def test_the_report_has_every_part_and_keeps_names_as_text(tmp_path):
    frame = gaussians().rename(columns={"x0": HOSTILE})
    samples = [{"name": HOSTILE, "files": frame}]
    run = study(None, tmp_path / "run", samples=samples, models=["fisher", "trees"], cut="x1 > -2")
    text = rendered(tmp_path)["text"]
    assert f"{run.metrics['models'][run.best]['test']['auc']:.3f} ±" in text
    assert HOSTILE in text and f"{run.metrics['samples'][HOSTILE]['passed']:,}" in text
    for title in (
        "Inputs",
        "Correlations",
        "ROC curves",
        "Cut scan",
        "Overtraining",
        "Loss curves",
        "Permutation importance",
    ):
        assert title in text


def test_the_report_stays_compact_with_100_features_and_26_classes(tmp_path):
    frame = gaussians(2600, features=100).assign(label=np.arange(2600) % 26)
    study(frame.assign(x0=frame.x0 + frame.label), tmp_path / "run")
    page = rendered(tmp_path)
    assert "Confusion matrix" in page["text"] and page["height"] < 10_000


def test_a_regression_report_shows_residuals(tmp_path):
    frame = gaussians().eval("e = x0 - x1 + label").assign(label=lambda f: np.where(f.label, "a", "b"))
    study(frame, tmp_path / "run", target="e", models=["linear", "trees"])
    assert "Residuals of e" in rendered(tmp_path)["text"]


def test_a_notebook_shows_a_run_and_its_plots_can_be_restyled(tmp_path):
    run = study(gaussians(600), tmp_path / "run", features=["x0", {"<i>": "1"}], style="cms")
    shown = hl.load(run.path)._repr_html_()
    assert shown == run._repr_html_() and "Use fisher" in shown and "&lt;i&gt;" in shown and "<i>" not in shown
    plain, styled = run.plots(), run.plots("ATLAS")
    assert set(plain) == {path.stem for path in (run.path / "plots").iterdir()}
    assert plain["roc"]._repr_png_().startswith(b"\x89PNG")
    labels = [figures["roc"].axes[0].get_xticklabels()[1] for figures in (plain, styled)]
    assert labels[0].get_fontname() == "DejaVu Sans" != labels[1].get_fontname()
    with pytest.raises(hl.InputError, match="Did you mean 'ATLAS'"):
        study("never read.csv", style="ATLSA")
    assert hl.load(run.path).plots("ATLAS")["roc"].axes[0].get_xticklabels()[1].get_fontname() != "DejaVu Sans"


def inside_panels(figure):
    """The pixels within each panel, away from its ticks."""
    picture = FigureCanvasAgg(figure)
    picture.draw()
    pixels = np.asarray(picture.buffer_rgba())[::-1].astype(int)
    boxes = [ax.bbox.padded(-8).extents.round().astype(int) for ax in figure.axes]
    return [pixels[low:high, left:right] for left, low, right, high in boxes]


@pytest.mark.parametrize(
    "keys", [{}, {"label": None, "target": "x0", "features": ["x1", "label"], "models": ["linear"]}]
)
def test_a_stored_run_makes_the_same_plots_again(keys, tmp_path):
    run = study(gaussians(600), tmp_path / "run", **{"features": ["x0", "x1"]} | keys)
    first, again = run.plots(), hl.load(run.path).plots()
    assert list(first) == list(again) and len(first) > 4
    for name, figure in first.items():
        for a, b in zip(inside_panels(figure), inside_panels(again[name]), strict=True):
            # An edge may be rounded to the next pixel.
            assert binary_erosion(np.abs(a - b).max(axis=2) > 60, np.ones((2, 2))).sum() < 10, name
            assert (a < 200).sum() == pytest.approx((b < 200).sum(), rel=0.05), name
        for a, b in zip(figure.axes, again[name].axes, strict=True):
            assert (a.get_xlabel(), a.get_ylabel(), a.axis()) == (b.get_xlabel(), b.get_ylabel(), b.axis())


def test_stored_plots_set_only_plain_properties(tmp_path):
    stored = study(gaussians(600), tmp_path / "run").path / "figures.json"
    stored.write_text(stored.read_text().replace('"fontsize":', '"usetex":true,"fontsize":'))
    assert not any(text.get_usetex() for text in hl.plots(stored.parent)["correlations"].findobj(Text))
    stored.write_text(stored.read_text()[:1000])
    with pytest.raises(hl.InputError, match="damaged"):
        hl.plots(stored.parent)
