"""The one path from a file to a model's input, shared by training and scoring."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.formats.memory import open_memory
from heplearn.events.inputs import Data, Feature, Layout
from heplearn.events.objects import object_reader
from heplearn.events.select import chunks_for
from heplearn.events.source import Chunk, Source, is_text

MOST_CATEGORIES = 200


def category_key(text: str) -> str:
    """Words match in any case. Single letters do not, for b and B are different particles."""
    text = unicodedata.normalize("NFKC", text)
    return text.casefold() if len(text) > 1 else text


@dataclass
class Vocabulary:
    """Numbers the distinct texts of a column in the order that they are met."""

    words: list[str]
    can_grow: bool = False
    _codes: dict[str, float] = field(init=False)

    def __post_init__(self) -> None:
        self._codes = {"": np.nan} | {category_key(word): float(i) for i, word in enumerate(self.words)}

    def encode(self, texts: Array) -> Array:
        """Return the code of each text; NaN if it is empty, or unknown and cannot be added."""
        cells = texts.tolist()
        codes = {}
        for word in dict.fromkeys(cells):
            if self.can_grow and category_key(word) not in self._codes:
                self._codes[category_key(word)] = len(self.words)
                self.words.append(word)
            codes[word] = self._codes.get(category_key(word), np.nan)
        return np.fromiter(map(codes.__getitem__, cells), np.float64, len(cells))


class FeatureReader:
    """Evaluates features on the chunks of one source, as raw float32 values."""

    def __init__(
        self,
        features: Sequence[Feature],
        source: Source,
        vocabularies: dict[str, Vocabulary] | None = None,
        layout: Layout | None = None,
    ) -> None:
        """In training, pass `vocabularies` to collect the categories; otherwise they are fixed."""
        self._features, self._missing, self._learning = features, source.missing, vocabularies is not None
        self._vocabularies = (
            vocabularies
            if vocabularies is not None
            else {
                feature.name: Vocabulary(feature.categories) for feature in features if feature.categories is not None
            }
        )
        self._own = {i: Expression(f.expression, source, "feature") for i, f in enumerate(features) if not f.is_summary}
        self.objects = object_reader(layout, source) if layout else None
        self.expressions = [*self._own.values(), *(self.objects.expressions if self.objects else ())]
        self.chunk_size = self.objects.chunk_size if self.objects else None

    def read(self, chunk: Chunk) -> Data:
        columns = np.empty((len(self._features), len(chunk)), np.float32)
        for i, expression in self._own.items():
            with np.errstate(over="ignore"):  # too large for float32 is infinite, and so missing
                columns[i] = values = self._values(self._features[i].name, expression, chunk)
            vocabulary = self._vocabularies.get(self._features[i].name)
            if self._missing and not expression.is_computed and not (vocabulary and vocabulary.words):
                _keep_from_sentinels(columns[i], values, self._missing, expression, chunk)
            if self._learning and values.dtype.itemsize >= 4 and values.dtype != np.float32:
                _refuse_lost_digits(expression, values, columns[i])
        objects = self.objects.read(chunk) if self.objects else None
        if objects is not None:
            columns[[feature.is_summary for feature in self._features]] = objects.summaries().T
        return Data(np.ascontiguousarray(columns.T), objects)

    def _values(self, name: str, expression: Expression, chunk: Chunk) -> Array:
        values = expression.scalars(chunk)
        if not len(values):
            return np.empty(0)
        if values.dtype == np.float16:  # its sentinels are not those of float32
            values = expression.numbers(chunk)
        if self._learning and name not in self._vocabularies:
            self._vocabularies[name] = Vocabulary([], can_grow=is_text(values))
        vocabulary = self._vocabularies.get(name)
        expects_text = vocabulary is not None and (vocabulary.can_grow or not self._learning)
        if vocabulary is not None and expects_text and is_text(values):
            return vocabulary.encode(values)
        if is_text(values) or (expects_text and not np.isnan(values).all()):
            with expression.blamed():
                kinds = ("text", "numbers") if is_text(values) else ("numbers", "text")
                raise InputError("it holds {} here, but {} in the training files.".format(*kinds))
        return values


def feature_of(name: str, text: str, source: Source) -> Feature:
    is_computed = Expression(text, source, "feature").is_computed
    return Feature(name, text, is_column=bool(source.find(text)), is_computed=is_computed)


def settle_categories(features: Sequence[Feature], vocabularies: dict[str, Vocabulary], x: Array) -> dict[int, Array]:
    """Give features the categories that were met, and renumber those so that the order of events plays no part.

    Return the new number of each old one, by column.
    """
    lookups = {}
    for i, feature in enumerate(features):
        if (vocabulary := vocabularies.get(feature.name)) and vocabulary.can_grow:
            feature.categories = sorted(vocabulary.words, key=str.casefold)
            place = {word: code for code, word in enumerate(feature.categories)}
            lookups[i] = np.array([place[word] for word in vocabulary.words])
            x[:, i] = renumbered(x[:, i], lookups[i])
    return lookups


def renumbered(codes: Array, lookup: Array) -> Array:
    return np.append(lookup, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def read_table(table: Any, features: list[Feature] | None = None) -> tuple[list[Feature], Array]:
    """Return the given features of a table in memory, or else all its columns as features, and their values."""
    source, vocabularies = open_memory(table), dict[str, Vocabulary]()
    found = features or [Feature(name, name, is_column=True) for name in source.columns]
    reader = FeatureReader(found, source, None if features else vocabularies)
    x = np.concatenate([reader.read(chunk).x for chunk in chunks_for(source, reader.expressions)])
    settle_categories(found, vocabularies, x)
    return found, x


def _keep_from_sentinels(
    rounded: Array, exact: Array, sentinels: Sequence[float], expression: Expression, chunk: Chunk
) -> None:
    """Models know a sentinel by its float32 value, so move a true value that has it to the next one."""
    if exact.dtype == np.float32 and not chunk.sentinels:
        return
    with np.errstate(over="ignore"):
        rows = np.flatnonzero(np.isin(rounded, np.array(sentinels, np.float32)))
    if expression.is_column and not chunk.sentinels:  # the usual case, and quick
        rows = rows[~np.isin(exact[rows], sentinels)]
    if len(rows):
        rows = rows[np.isnan(expression.sentinels(chunk)[rows])]
        away = np.where(exact[rows] < rounded[rows], -np.inf, np.inf).astype(np.float32)
        rounded[rows] = np.nextafter(rounded[rows], away)


def _refuse_lost_digits(expression: Expression, values: Array, rounded: Array) -> None:
    """Stop if float32 would blur a feature's variation, as it does for a small spread about a large mean."""
    present = np.isfinite(rounded[:10_000])
    exact, kept = values[:10_000][present].astype(np.float64), rounded[:10_000][present]
    spread = exact.std() if len(exact) >= 20 else 0.0
    if spread > 1e-12 * np.abs(exact).max(initial=0) and (exact - kept).std() > 0.1 * spread:
        with expression.blamed():
            raise InputError(
                f"it varies by only {spread:.2g} around {exact.mean():.9g}, which float32 cannot resolve. "
                "Subtract an offset in its expression, or leave it out with `exclude`."
            )
