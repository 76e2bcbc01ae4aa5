"""Reads a TMVA weights file as plain data, within limits."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError

MOST_BYTES = 256 << 20
MOST_DEPTH = 200


class _Builder(ElementTree.TreeBuilder):
    _depth = 0

    def doctype(self, *_: object) -> None:
        raise InputError("it has a DOCTYPE, which could define entities. TMVA never writes one.")

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise InputError(f"its elements are nested more than {MOST_DEPTH} deep.")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)


def read_xml(path: Path) -> Element:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"a weights file may have {MOST_BYTES >> 20} MB.")
        return ElementTree.parse(path, ElementTree.XMLParser(target=_Builder())).getroot()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    except (ElementTree.ParseError, LookupError) as error:
        raise InputError(f"this is not whole, well-formed XML ({error}). Give TMVA's *.weights.xml.") from None


def child(parent: Element, path: str) -> Element:
    if (found := parent.find(path)) is None:
        raise InputError(f"<{parent.tag}> has no <{path}>, so this is not a complete TMVA weights file.")
    return found


def floats(elements: list[Element], attribute: str) -> Array:
    """Return an attribute of each element, rounded to float32 as TMVA holds it."""
    with np.errstate(over="ignore"):
        values = np.array([element.attrib[attribute] for element in elements], np.float64).astype(np.float32)
    if not np.isfinite(values).all():
        raise InputError(f"a value of {attribute} is not a finite number.")
    return values


def matrix(element: Element, *shape: int) -> Array:
    values = np.array((element.text or "").split(), np.float64).reshape(shape)
    if not np.isfinite(values).all():
        raise InputError(f"a value in <{element.tag}> is not a finite number.")
    return values
