"""Regions and variations: yields, stacks of simulation under data, and how far each variation moves the score."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from heplearn.report import canvas
from heplearn.report.canvas import Plot, colour, short
from heplearn.report.page import Item
from heplearn.report.words import Table, number, with_error
from heplearn.run.analysis import NOMINAL
from heplearn.study.results import Results
from heplearn.study.templates import Stack, yield_of

_PAGE, _MOST_REGIONS, _MOST_OUTPUTS, _MOST_SIGNALS, _MOST_DRAWN = 12, 8, 4, 3, 6


def significance_table(results: Results) -> Table | None:
    analysis = results.analysis
    if not (analysis and analysis.channels and len(analysis.signals) > 1):
        return None
    rows = [[name, with_error(*analysis.significance(name))] for name in analysis.signals]
    caption = "The Asimov significance of all bins, for each signal alone, if the background were known exactly."
    return Table(f"A fit of {analysis.model}'s score", ["Signal sample", "Z"], rows, caption)


def yields_table(results: Results) -> Table | None:
    if not results.analysis:
        return None
    stacks = results.analysis.scores
    first = next(iter(stacks.values()))
    rows = [
        [one.name, *(with_error(*yield_of(own.processes[i])) for own in stacks.values())]
        for i, one in enumerate(first.processes)
    ]
    rows.append(
        [
            "All background" if results.analysis.signals else "All simulation",
            *(with_error(*own.background_yield()) for own in stacks.values()),
        ]
    )
    if results.config.has_data:
        rows.append(["Data", *("blind" if own.data is None else number(own.data[0].sum()) for own in stacks.values())])
    caption = (
        "Errors are statistical; a sample with no event could still have about one."
        + results.analysis.is_blind
        * (" In a control region, simulation and data both lack the events that `blind` or another region hides.")
    )
    return Table("Yields", ["Sample", *stacks], rows, caption)


def regions(results: Results) -> Iterator[Item]:
    if not (analysis := results.analysis):
        return
    yield yields_table(results)
    for region, stacks in list(analysis.stacks.items())[:_MOST_REGIONS]:
        inputs = [name for name in stacks if name not in analysis.outputs]
        names = analysis.outputs[:_MOST_OUTPUTS] + inputs * (
            stacks[analysis.outputs[0]].data is not None or bool(results.config.regions)
        )
        for page, start in enumerate(range(0, len(names), _PAGE), 1):
            figure, axes = canvas.panels(len(names[start : start + _PAGE]), 3, (2.65, 2.4), left=0.55, below=0.42)
            for ax, name in zip(axes, names[start:], strict=False):
                _draw_stack(ax, stacks[name], name in analysis.outputs, with_legend=ax is axes[min(1, len(axes) - 1)])
                ax.set_title(
                    short(f"{name} of {analysis.model}" if name in analysis.outputs else name.removeprefix("input "))
                )
            caption = (
                "Events in each bin, with the background stacked and the signal as a line. Lower panels show the "
                "ratio to the background, whose statistical error is the band. The score is in the bins of the fit."
            )
            yield Plot(f"region_{region}_{page}", f"Region {region}" * (page == 1), caption * (page == 1), figure)


def _draw_stack(ax: Axes, stack: Stack, is_score: bool, with_legend: bool) -> None:
    ratio, edges = canvas.ratio_panel(ax), np.arange(len(stack.edges), dtype=float) if is_score else stack.edges
    x, centres, below = np.repeat(edges, 2)[1:-1], (edges[1:] + edges[:-1]) / 2, np.zeros(len(edges) - 1)
    handles = {}
    backgrounds = [(i, one) for i, one in enumerate(own for own in stack.processes if not own.is_signal)]
    for i, one in sorted(backgrounds, key=lambda pair: pair[1].sums[NOMINAL][0].sum()):
        above = below + one.sums[NOMINAL][0]
        handles[one.name], below = (
            ax.fill_between(x, np.repeat(below, 2), np.repeat(above, 2), color=colour(i), linewidth=0),
            above,
        )
    signals = [one for one in stack.processes if one.is_signal][:_MOST_SIGNALS]
    for one, style in zip(signals, ("-", "--", ":"), strict=False):
        handles[one.name] = canvas.steps(ax, edges, one.sums[NOMINAL][0], colour(2), linestyle=style)
    divisor = np.where(below > 0, below, np.nan)
    band = np.repeat(np.sqrt(stack.variance(False)) / divisor, 2)
    ratio.fill_between(x, 1 - band, 1 + band, color="0.8", linewidth=0)
    heights = [below, *(one.sums[NOMINAL][0] for one in signals)]
    if stack.data is not None:
        counts, errors = stack.data[0], np.sqrt(stack.data[1])
        handles["data"] = canvas.points(ax, centres, np.where(counts, counts, np.nan), errors, "black")
        canvas.points(ratio, centres, counts / divisor, errors / divisor, "black")
        heights.append(counts + errors)
    top = float(np.max(heights)) if np.max(heights) > 0 else 1.0
    if is_score:
        ax.set_ylim(np.nanmin([top, *divisor]) / 30, top * (300 if with_legend else 3))
        canvas.log_scale(ax, "y")
        _label_bins(ratio, stack)
    else:
        ax.set_ylim(0, top * (1.7 if with_legend else 1.1))
    ax.set_xlim(edges[0], edges[-1])
    ratio.set_xlim(edges[0], edges[-1])
    if with_legend:
        canvas.legend(ax, list(handles.values())[::-1][:8], list(handles)[::-1][:8])


def _label_bins(ax: Axes, stack: Stack) -> None:
    shown = np.arange(0, len(stack.edges), (len(stack.edges) + 5) // 6)
    ax.set_xticks(
        shown,
        [number(edge, 2 if edge < 0.95 else 3) if abs(edge) > 1e-3 else "0" for edge in stack.edges[shown]],
        fontsize=7,
    )


def variations(results: Results) -> Iterator[Item]:
    analysis, names = results.analysis, list(results.config.variations)
    if not analysis or not names:
        return
    sides = {"background": False, "signal": True} if analysis.signals else {"simulation": False}
    rows = [
        [
            name,
            region,
            *(
                cell
                for side in sides.values()
                for moved in [analysis.most_moved(region, name).movement(side, name)]
                for cell in (_per_cent(moved[0], "+"), _per_cent(moved[1]))
            ),
        ]
        for name in names
        for region in analysis.scores
    ]
    header = ["Variation", "Region", *(f"{what} of {side}" for side in sides for what in ("Yield", "Shape"))]
    yield Table(
        "",
        header,
        rows,
        "The change of the yield, and the largest shift of the score's cumulative shape, in the bins of the fit."
        + " Of the signals, it is the one that moves most." * (len(analysis.signals) > 1),
    )
    first_signal = next(iter(analysis.signals), "")
    for region, whole in list(analysis.scores.items())[:_MOST_REGIONS]:
        stack = whole.only(analysis.signals.get(first_signal, []))
        figure, axes = canvas.panels(len(sides), 2, (3.9, 2.2))
        drawn = sorted(
            names,
            key=lambda name: -np.abs(np.nan_to_num([stack.movement(side, name) for side in sides.values()])).max(),
        )[:_MOST_DRAWN]
        for ax, (title, side) in zip(axes, sides.items(), strict=True):
            nominal, x = stack.total(side)[0], np.repeat(np.arange(len(stack.edges)), 2)[1:-1]
            divisor = np.where(nominal > 0, nominal, np.nan)
            band = np.repeat(np.sqrt(stack.variance(side)) / divisor, 2)
            ax.fill_between(x, 1 - band, 1 + band, color="0.88", linewidth=0)
            lines = [
                ax.plot(x, np.repeat(stack.total(side, name)[0] / divisor, 2), color=colour(i))[0]
                for i, name in enumerate(drawn)
            ]
            ax.set(
                title=short(first_signal) if side else title.capitalize(),
                xlabel="Score",
                ylabel="Varied / nominal",
                xlim=(0, x[-1]),
            )
            _label_bins(ax, stack)
        canvas.legend(axes[0], lines, drawn, "best")
        yield Plot(
            f"variations_{region}",
            f"Region {region}",
            "The largest variations. The band is the nominal's statistical error.",
            figure,
        )


def _per_cent(share: float, sign: str = "") -> str:
    return f"{share:{sign}z.2%}" if np.isfinite(share) else "undefined"
