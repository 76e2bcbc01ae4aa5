"""Reads YAML as plain data, within limits, and refuses repeated keys."""

from pathlib import Path
from typing import Any

import yaml

from heplearn.errors import InputError, context

MOST_BYTES = 1 << 20
MOST_ITEMS = 200_000
MOST_DEPTH = 20


def read_section(path: Path) -> dict[str, Any]:
    with context(str(path)):
        if not isinstance(data := read_yaml(path), dict):
            raise InputError("expected a mapping, with lines such as `key: value`.")
    return {str(key): value for key, value in data.items()}


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"a config may have {MOST_BYTES:,} bytes. Is this an event file?")
        text = path.read_text(encoding="utf-8-sig")
        _check_size(text)
        if (root := yaml.compose(text, yaml.SafeLoader)) is not None:
            _check_keys(root)
        return yaml.safe_load(text)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text. Save the config as UTF-8.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}: " if mark else ""
        raise InputError(
            f"{where}{getattr(error, 'problem', None) or error}. Indent with spaces, and put quotes around "
            "any expression or path that has one of [ ] { } , : ! * & # in it."
        ) from None


def _check_size(text: str) -> None:
    """Count items as if aliases were written out, without writing them out."""
    total = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MOST_ITEMS  # an alias inside its own anchor is endless
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if total > MOST_ITEMS or len(opened) > MOST_DEPTH:
            raise InputError(
                f"a config may have {MOST_ITEMS:,} items, counting those behind aliases, nested {MOST_DEPTH} deep."
            )


def _check_keys(root: yaml.Node) -> None:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if str(key.value) in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: {key.value!r} is given twice. Remove one.")
                seen.add(str(key.value))
                pending.append(value)
