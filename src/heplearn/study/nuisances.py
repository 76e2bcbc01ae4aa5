"""From the names of variations to the nuisance parameters of a fit."""

import re
from collections.abc import Iterator

# Those of the workspace's other parameters, and the one that pyhf keeps for itself.
_TAKEN = re.compile(r"mu|lumi|background_norm|staterror_.*")


def nuisance_parameters(variations: list[str]) -> dict[str, list[str]]:
    """Return each parameter's variations: up and down, or a single one. A pair differs only in those words.

    >>> nuisance_parameters(["JESDown_2018", "JESUp_2018", "pileup", "pileup_down", "muUp", "mu_down"])
    {'JES_2018': ['JESUp_2018', 'JESDown_2018'], 'pileup': ['pileup'], 'pileup_down': ['pileup_down'], \
'mu_': ['muUp', 'mu_down']}
    """
    downs = {_spelling(*ends): name for name in variations for ends in _around(name, "down|dn|dw")}
    pairs: dict[str, tuple[str, list[str]]] = {}
    for name in variations:
        for before, after in _around(name, "up"):
            down = downs.get(_spelling(before, after))
            if down and down != name and not {name, down} & set(pairs):
                stem = re.sub(r"__1$|_+$", "", before) + after if before else after.lstrip("_")
                pairs[name] = pairs[down] = stem or name, [name, down]
    parameters: dict[str, list[str]] = {}
    for name in variations:
        stem, sides = pairs.get(name, (name, [name]))
        if sides not in parameters.values():
            stem = f"_{stem}" if stem.startswith("staterror_") else stem
            while stem in parameters or _TAKEN.fullmatch(stem) or (stem in variations and stem not in sides):
                stem += "_"
            parameters[stem] = sides
    return parameters


def _around(name: str, direction: str) -> Iterator[tuple[str, str]]:
    """Yield what stands before and after each place where the name has the direction, from its end."""
    for match in reversed(list(re.finditer(direction, name, re.IGNORECASE))):
        yield name[: match.start()], name[match.end() :]


def _spelling(before: str, after: str) -> tuple[str, str]:
    return before.strip("_").lower(), after.strip("_").lower()
