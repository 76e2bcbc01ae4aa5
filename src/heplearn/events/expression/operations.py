"""What each operator and function of an expression means.

Floats are computed in 64 bits and integers exactly. NaN is a missing value: arithmetic passes it on,
and every test of it is false.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from heplearn.errors import InputError, suggest
from heplearn.events.expression import lists
from heplearn.events.expression.syntax import COMPARISONS
from heplearn.events.source import EXACT_IN_FLOATS, Values

Function = Callable[..., Values]

CONSTANTS = {"pi": math.pi, "m_pi": math.pi, "nan": math.nan, "inf": math.inf,
             "true": True, "false": False, "ktrue": True, "kfalse": False}  # fmt: skip


def _wide(x: Any) -> Any:
    x = np.asarray(x) if np.size(x) or np.asarray(x).dtype.kind in "biuf" else np.empty(0)  # no events, no type
    if x.dtype.kind not in "biuf":
        raise InputError("it computes with text. Text can only be compared, with == or !=.")
    if x.dtype.kind == "f":
        return x.astype(np.float64, copy=False)
    return x if x.dtype == np.uint64 and x.max(initial=0) >= 2**63 else x.astype(np.int64, copy=False)


def as_float(x: Any) -> Any:
    return _wide(x).astype(np.float64, copy=False)


def truth(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype == bool else np.abs(as_float(x)) > 0


def _same_integers(a: Any, b: Any) -> tuple[Any, Any]:
    """NumPy would take int64 with uint64 through floats, and lose the last digits of an id."""
    a, b = _wide(a), _wide(b)
    if {a.dtype.kind, b.dtype.kind} == {"i", "u"} and min(a.min(initial=0), b.min(initial=0)) >= 0:
        return a.astype(np.uint64), b.astype(np.uint64)
    return a, b


def _require_last_digits(*args: Any) -> None:
    if any(np.any(np.isfinite(x) & (np.abs(x) >= EXACT_IN_FLOATS)) for x in args):
        raise InputError(
            "it needs the last digits of a number above 2**53, which a float has lost. Apply % and bit operators "
            "to the stored integers first, as in max(bits & 1)."
        )


def _arithmetic(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = _same_integers(a, b)
    result = ufunc(a, b)
    if result.dtype.kind == "f":
        if ufunc is np.fmod:
            _require_last_digits(a)
        return result
    rough = ufunc(as_float(a), as_float(b))  # tells overflow and division by zero
    return (
        result
        if np.all(np.abs(rough - result) <= 1e-9 * np.abs(as_float(a)) + 1e-9 * np.abs(result) + 1)
        and np.all(np.isfinite(rough))
        else rough
    )


def _bitwise(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    if np.asarray(a).dtype == np.asarray(b).dtype == bool:
        return ufunc(a, b)
    a, b = _same_integers(a, b)
    if "f" not in (a.dtype.kind, b.dtype.kind):  # as in C, a signed integer with an unsigned one is unsigned
        return ufunc(a, b) if a.dtype == b.dtype else ufunc(a.astype(np.uint64), b.astype(np.uint64))
    _require_last_digits(*(own for own in (a, b) if own.dtype.kind == "f"))
    present = np.isfinite(a) & np.isfinite(b)  # Jet_id[3] is a float, because it may be missing
    a, b = np.where(present, a, 0), np.where(present, b, 0)
    if np.any(a % 1) or np.any(b % 1):
        raise InputError("bit operators need whole numbers. For logic, write && or ||.")
    result = ufunc(a.astype(np.int64), b.astype(np.int64))
    _require_last_digits(result)
    return np.where(present, result, np.nan)


def _complement(x: Any) -> Any:
    x = np.asarray(x)
    return ~x if x.dtype == bool else -1 - x if x.dtype.kind == "f" else ~_wide(x)


def _opposite(x: Any) -> Any:
    if np.any(truth(x) & (np.asarray(x) != 1)):
        raise InputError("~ is for conditions, and for clearing bits as in flags & ~4. To test for 0, write ! or == 0.")
    return ~truth(x)


def _compare(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    texts = [np.asarray(side).dtype.kind in "OU" for side in (a, b)]
    if texts[0] != texts[1]:  # a file gives no type to a column of nothing but gaps
        number = np.asarray(b if texts[0] else a)
        if number.ndim and np.all(number != number):
            return _compare(ufunc, a if texts[0] else b, np.full(number.shape, "", object))
    if all(texts) and ufunc in (np.equal, np.not_equal):
        return ufunc(np.asarray(a, object), np.asarray(b, object))
    if any(texts):
        raise InputError("text can only be compared with text, with == or !=. Check the quotes.")
    a, b = _wide(a), _wide(b)
    return ufunc(a, b) & (a == a) & (b == b)


def _where(condition: Any, a: Any, b: Any) -> Any:
    if all(np.asarray(side).dtype.kind in "OU" for side in (a, b)):
        return np.where(truth(condition), a, b).astype(object)
    return np.where(truth(condition), *_same_integers(a, b))


def _delta_phi(a: Any, b: Any) -> Any:
    return (a - b + np.pi) % (2 * np.pi) - np.pi


def _of_floats(function: Function) -> Function:
    return lambda *args: function(*map(as_float, args))


def _extreme(ufunc: np.ufunc, how: str, *args: Values) -> Values:
    if len(args) == 1:
        return lists.reduce(lists.elementwise(as_float, args[0]), how)
    return lists.elementwise(lambda *flat: reduce(ufunc, map(as_float, flat)), *args)


def _reduction(how: str, convert: Function = _wide, empty: float | None = None) -> Function:
    return lambda values: lists.reduce(lists.elementwise(convert, values), how, empty)


def _masked(values: Values, keep: Values) -> Values:
    return lists.index(values, lists.elementwise(truth, keep))


def _reduction_if(how: str) -> Function:
    return lambda values, keep: _reduction(how, as_float, 0.0)(_masked(values, keep))


def _each(table: dict[str, Function]) -> dict[str, Function]:
    return {name: partial(lists.elementwise, function) for name, function in table.items()}


OPERATORS: dict[str, Function] = {
    "index": lists.index,
    "take": lists.index,
    "mask": _masked,
    "slice": lists.take_slice,
    "inner": lists.index_inner,
    **_each({
        **{symbol: partial(_arithmetic, ufunc) for symbol, ufunc in
           {"+": np.add, "-": np.subtract, "*": np.multiply, "%": np.fmod, "//": np.floor_divide}.items()},
        **{symbol: partial(_bitwise, ufunc) for symbol, ufunc in
           {"&": np.bitwise_and, "|": np.bitwise_or, "<<": np.left_shift, ">>": np.right_shift}.items()},
        **{symbol: partial(_compare, ufunc) for symbol, ufunc in
           {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal,
            "!=": np.not_equal}.items()},
        "/": _of_floats(np.divide),
        "**": _of_floats(np.power),
        "negative": partial(_arithmetic, np.subtract, 0),
        "positive": _wide,
        "and": lambda a, b: truth(a) & truth(b),
        "or": lambda a, b: truth(a) | truth(b),
        "not": lambda a: ~truth(a),
        "~": _opposite,
        "complement": _complement,
    }),
}  # fmt: skip

_UFUNCS = {
    name: getattr(np, name)
    for name in (
        *("sqrt", "cbrt", "exp", "expm1", "log", "log2", "log10", "log1p", "floor", "ceil", "hypot"),
        *("sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf", "isfinite", "minimum", "maximum"),
        *("arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh", "power"),
    )
}
_UFUNCS |= {name.replace("arc", "a"): ufunc for name, ufunc in _UFUNCS.items()}
_UFUNCS |= {"pow": np.power, "int": np.trunc, "sq": np.square, "finite": np.isfinite}
_ANY_NUMBER = range(1, 100)

# Name in lower case: the function, and how many arguments it may take.
_FUNCTIONS: dict[str, tuple[Function, range | tuple[int, ...]]] = {
    **{name: (partial(lists.elementwise, _of_floats(f)), (f.nin,)) for name, f in _UFUNCS.items()},
    **{
        name: (partial(lists.elementwise, cast(Function, function)), counts)
        for names, function, counts in [
            (("abs", "fabs"), lambda x: np.abs(_wide(x)), (1,)),
            (("float", "double"), as_float, (1,)),
            (("round",), _of_floats(lambda x: np.trunc(x + np.copysign(0.5, x))), (1,)),
            (("sign",), _of_floats(lambda x, y=None: np.sign(x) if y is None else np.copysign(x, y)), (1, 2)),
            (("clip",), _of_floats(np.clip), (3,)),
            (("where",), _where, (3,)),
            (("alt$",), lambda x, other: _where(np.isnan(as_float(x)), other, x), (2,)),
            (("deltaphi",), _of_floats(_delta_phi), (2,)),
            (("deltar",), _of_floats(lambda e1, e2, p1, p2: np.hypot(e1 - e2, _delta_phi(p1, p2))), (4,)),
        ]
        for name in names
    },
    "take": (lists.index, (2,)),
    "fmod": (OPERATORS["%"], (2,)),
    "pi": (lambda: np.float64(np.pi), (0,)),
    "min": (partial(_extreme, np.minimum, "min"), _ANY_NUMBER),
    "max": (partial(_extreme, np.maximum, "max"), _ANY_NUMBER),
    "min$": (_reduction("min", as_float, 0.0), (1,)),
    "max$": (_reduction("max", as_float, 0.0), (1,)),
    "minif$": (_reduction_if("min"), (2,)),
    "maxif$": (_reduction_if("max"), (2,)),
    "mean": (_reduction("mean"), (1,)),
    "argmin": (_reduction("argmin"), (1,)),
    "argmax": (_reduction("argmax"), (1,)),
    "any": (_reduction("any", truth), (1,)),
    "all": (_reduction("all", truth), (1,)),
    **dict.fromkeys(("sum$", "sum"), (_reduction("sum"), (1,))),
    **dict.fromkeys(("length$", "len"), (_reduction("count"), (1,))),
}


def _or_doubt(result: Any, *args: Any) -> Any:
    return np.where(reduce(np.logical_or, [np.asarray(arg != arg) for arg in args]), np.nan, result)


def _compare_in_doubt(symbol: str, a: Any, b: Any) -> Any:
    return _or_doubt(OPERATORS[symbol](a, b), a, b)


def _not_in_doubt(a: Any) -> Any:
    return _or_doubt(~truth(a), a)


def _and_in_doubt(a: Any, b: Any) -> Any:
    return np.where((a == 0) | (b == 0), 0, _or_doubt(1, a, b))


def _or_in_doubt(a: Any, b: Any) -> Any:
    return np.where(truth(a) | truth(b), 1, _or_doubt(0, a, b))


def _any_in_doubt(values: Values) -> Values:
    has_doubt = _reduction("any", lambda x: x != x)(values)
    return lists.elementwise(
        lambda a, b: np.where(a, 1, np.where(b, np.nan, 0)), _reduction("any", truth)(values), has_doubt
    )


def _all_in_doubt(values: Values) -> Values:
    return lists.elementwise(_not_in_doubt, _any_in_doubt(lists.elementwise(_not_in_doubt, values)))


# Three-valued logic, by operator or function: NaN is "cannot tell".
IN_DOUBT: dict[str, Function] = {
    "any": _any_in_doubt,
    "all": _all_in_doubt,
    **_each({
        **{symbol: partial(_compare_in_doubt, symbol) for symbol in COMPARISONS},
        "and": _and_in_doubt,
        "or": _or_in_doubt,
        "not": _not_in_doubt,
        "~": _not_in_doubt,
        "&": lambda a, b: np.where((a == 0) | (b == 0), 0, _bitwise(np.bitwise_and, a, b)),
        "where": lambda condition, a, b: _or_doubt(_where(condition, a, b), condition),
    }),
}  # fmt: skip


def plain_name(name: str) -> str:
    """Drop the namespace and the case: `TMath::Abs`, `np.abs` and `abs` are one function."""
    for prefix in ("TMath::", "std::", "ROOT::VecOps::", "np.", "numpy.", "math."):
        name = name.removeprefix(prefix)
    return name.lower()


def function(name: str, arguments: int) -> Function:
    if (entry := _FUNCTIONS.get(plain_name(name))) is None:
        raise InputError(f"there is no function {name!r}. {suggest(plain_name(name), _FUNCTIONS)}")
    if arguments not in entry[1]:
        raise InputError(f"{name} takes {entry[1][0]} argument(s), not {arguments}.")
    return entry[0]
