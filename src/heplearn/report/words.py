"""The tables of a study, as plain text that the terminal and the page both show."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heplearn.study.events import Events
    from heplearn.study.log import Log
    from heplearn.study.results import Results


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    marked: str | None = None  # the first cell of a row to stress


@dataclass(frozen=True)
class Listing:
    """Text shown as it is; folded away if it is long."""

    title: str
    text: str


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def with_error(value: float, error: float) -> str:
    """Round to two digits of the error.

    >>> with_error(0.93127, 0.00213), with_error(48213.0, 612.0), with_error(2.5e-9, 3e-10)
    ('0.9313 ± 0.0021', '48,210 ± 610', '(2.50 ± 0.30)e-9')
    """
    if not (math.isfinite(value) and math.isfinite(error) and error > 1e-9 * abs(value)):
        return number(value)
    power = math.floor(math.log10(max(abs(value), error)))
    if not -5 < power < 9:
        return f"({with_error(value / 10**power, error / 10**power)})e{power}"
    places = 1 - math.floor(math.log10(error))
    return " ± ".join(f"{round(x, places) + 0.0:,.{max(places, 0)}f}" for x in (value, error))


def figure(figures: dict[str, Any], name: str) -> str:
    if name not in figures:
        return ""
    return with_error(*(math.nan if own is None else own for own in (figures[name], figures[f"{name}_error"])))


def headline(results: "Results") -> tuple[str, str]:
    """Return the key and the name of the figure that the verdict quotes."""
    test = results.models[results.best].figures["test"]
    if "auc" in test:
        return "auc", "mean AUC" if "signals" in test else "AUC"
    if "skill" in test:
        return "skill", "skill"
    return ("r2", "mean R²") if "targets" in test else ("rmse", "RMSE")


def models_table(results: "Results") -> Table:
    events, (key, label) = results.events, headline(results)
    shown = {
        "binary": ["signal_efficiency_at_1", "signal_efficiency_at_10"],
        "multiclass": ["accuracy"],
        "regression": {"rmse": ["bias", "r2"], "skill": ["share_below", "rmse"]}.get(key, []),
    }[events.task]
    shown = [name for name in shown if name in results.models[results.best].figures["test"]]
    rows = [
        [name, *(figure(model.figures["test"], name) for name in (key, *shown)),
         number(model.figures["train"][key]) if key in model.figures["train"] else "",
         model.overtraining.verdict, f"{model.seconds:.1f}"]
        for name, model in results.models.items()
    ]  # fmt: skip
    names = [_SHORT_NAMES.get(name) or _figure_name(name) for name in shown]
    header = ["Model", f"Test {label}", *names, f"Train {label}", "Overtraining", "Seconds"]
    caption = "Figures use the signed physical weights. Errors are statistical, for the test events."
    for name, model in results.models.items():
        if model.shares:
            caption += (
                f" {name} is "
                + " and ".join(f"{share:.0%} {own}" for own, share in model.shares.items())
                + ", whose time it includes."
            )
    if any("undefined" in row for row in rows) and events.task == "binary":
        caption += " An efficiency is undefined where too few background events pass to measure it."
    if len(events.signals) > 1:
        caption += " Each figure is the mean over the signals."
    if key == "skill":
        caption += " The skill is the share of the best constant's loss that a model saves."
    if events.task == "multiclass":
        caption += " The AUC is the mean over classes of one against the rest."
    return Table("Models", header, rows, caption, results.best)


def cuts_table(results: "Results") -> Table | None:
    points, settings = results.models[results.best].working_points, results.config.significance
    each = results.models[results.best].figures["test"].get("signals")
    rows = [
        [name, *([figure(each[name], "auc")] if each else []),
         repr(point.cut) if math.isfinite(point.cut) else "none", with_error(*point.signal),
         with_error(*point.background), with_error(*point.significance), number(point.significance_without_cut, 3)]
        for name, point in points.items()
    ]  # fmt: skip
    where = "" if results.events.in_signal_region is None else " in the signal region"
    caption = (
        f"The yields and the Asimov significance Z are those of test events{where} with score ≥ cut, scaled to the "
        f"full samples. The cut is chosen on validation events, and leaves {settings.min_background:g} effective "
        f"background events there. The background is taken to be uncertain by {settings.uncertainty:.0%}."
    )
    header = ["Signal sample", *["AUC"] * bool(each), "Cut", "Signal", "Background", "Z", "Z with no cut"]
    return Table(f"Best cut on {results.best}{where}", header, rows, caption) if rows else None


def samples_table(events: "Events") -> Table:
    rows = [
        [name, total.label or "–", number(total.scale), f"{total.events:,}",
         number(total.sum_weights_before_cut, 6), f"{total.passed:,}",
         f"{number(total.sum_weights, 6)} ± {number(total.sum_weights_error, 2)}", f"{total.negative:,}"]
        for name, total in events.samples.items()
    ]  # fmt: skip
    caption = "A yield is the sum of weight × scale." + " Objects are counted, not events." * (events.index is not None)
    header = ["Sample", "Label", "Scale", "Events", "Yield", "Events after cut", "Yield after cut", "Negative weights"]
    return Table("Samples", header, rows, caption)


def classes_table(results: "Results") -> Table | None:
    rows = [
        [name, f"{sums['events']:,}", number(sums["sum_weights"], 6), f"{sums['training_share']:.2%}"]
        for name, sums in results.class_sums().items()
    ]
    header = ["Class", "Events", "Sum of physical weights", "Share of the training weight"]
    caption = f"The score is {results.meaning(results.models[results.best])}."
    return Table("Classes", header, rows, caption) if rows else None


def figures_table(results: "Results") -> Table:
    tests = [model.figures["test"] for model in results.models.values()]
    rows = _figure_rows(tests)
    for group, preposition in (("targets", "of"), ("signals", "for")):
        for name in tests[0].get(group, ()):
            rows += _figure_rows([test[group][name] for test in tests], f" {preposition} {name}")
    return Table("All figures on test events", ["Figure", *results.models], rows)


def _figure_rows(tests: list[dict[str, Any]], suffix: str = "") -> list[list[str]]:
    keys = dict.fromkeys(key for test in tests for key in test if f"{key}_error" in test)
    prefix = "Mean: " if "targets" in tests[0] or "signals" in tests[0] else ""
    ordered = sorted(keys, key=lambda key: key.endswith("_loss"))
    return [[prefix + _figure_name(key) + suffix, *(figure(test, key) for test in tests)] for key in ordered]


_SHORT_NAMES = {"signal_efficiency_at_1": "εS at 1% B", "signal_efficiency_at_10": "εS at 10% B"}
_FIGURE_NAMES = {
    "share_below": "Share below the prediction",
    "auc": "AUC",
    "rmse": "RMSE",
    "r2": "R²",
    "bias": "Bias",
    "zero_one_loss": "0-1 loss",
    "logistic_loss": "Logistic loss, in bits",
}


def _figure_name(key: str) -> str:
    stem, _, level = key.partition("_at_")
    other = "background" if stem.startswith("signal") else "signal"
    return _FIGURE_NAMES.get(key) or stem.replace("_", " ").capitalize() + (f" at {level}% {other}" if level else "")


def overtraining_table(results: "Results") -> Table:
    groups = results.events.classes or results.events.targets
    rows = []
    for name, model in results.models.items():
        check = model.overtraining
        cells = [", ".join(number(test.pvalue, 2) for test in tests) for tests in check.ks.values()]
        if len(groups) > 3:
            pvalues = [test.pvalue for tests in check.ks.values() for test in tests]
            cells = [f"{sum(p < 0.05 for p in pvalues)} of {len(pvalues)}"]
        rows.append([name, check.verdict, with_error(check.gap, check.gap_error), *cells])
    tests_header = [f"KS p, {group}" for group in groups] if len(groups) <= 3 else ["KS tests with p < 0.05"]
    caption = (
        "The Kolmogorov-Smirnov test is unbinned, for each fold, with p-values from resampling the events; "
        "0.005 is the smallest that it gives. Well-trained forests nearly always fail it, so the verdict rests on "
        "the size of the gap and on the validation curve. Test figures hold whatever the verdict."
    )
    gap = "Train − test " + ("skill or R²" if results.events.targets else "AUC")
    return Table("Overtraining", ["Model", "Verdict", gap, *tests_header], rows, caption)


def gaps_table(results: "Results") -> Table | None:
    rows = [[name, *(f"{count:,}" for count in gaps)] for name, gaps in results.gaps.items()]
    return (
        Table("Missing values", ["Feature", "NaN or absent", "Infinite", "Declared sentinel"], rows) if rows else None
    )


def split_in_words(results: "Results") -> str:
    config, fold = results.config, results.folds[0]
    rows = f"rows of {config.rows}" if config.rows else "events" if config.level == "graph" else f"{config.level}s"
    sizes = f"{len(fold.train):,} training, {len(fold.validation):,} validation and {len(fold.test):,} test {rows}"
    sizes += " in the subset" * bool(results.totals)
    if config.split.folds:
        return f"{config.split.folds} folds by {config.event_id} mod {config.split.folds}; the first has {sizes}"
    return sizes


def omitted_listing(log: "Log") -> Listing | None:
    lines = [f"{reason.capitalize()}: {', '.join(names)}" for reason, names in log.omitted.items()]
    return Listing("Columns that are not features", "\n".join(lines)) if lines else None


def selections(results: "Results") -> list[Listing]:
    """Return the best box of each model of rectangular cuts; with folds, that of each fold."""
    return [
        Listing(f"Selection of {name} for {sample}" + ", by fold" * (len(boxes) > 1), "\n".join(boxes))
        for name, model in results.models.items()
        for sample, boxes in model.selections.items()
    ]


def coefficient_tables(results: "Results") -> list[Table]:
    caption = (
        "From the training events of the first fold"
        + ", for the target's logarithm" * results.config.log_target
        + ". Of a text feature's terms, only the differences are determined."
    )
    return [
        Table(
            f"Coefficients of {name}",
            ["Term", "Value"],
            [[term, with_error(*own)] for term, own in model.coefficients.items()],
            caption,
        )
        for name, model in results.models.items()
        if model.coefficients
    ]
