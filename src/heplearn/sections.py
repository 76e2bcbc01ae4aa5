"""The kinds of value in a config, and the base of its sections."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from heplearn.errors import InputError, listing, suggest


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_named(value: Any) -> Any:
    """`[a, {b: c}]` and `{a: a, b: c}` both name the expressions a and c."""
    if isinstance(value, Mapping):
        return value
    pairs = [
        pair
        for item in (list(value) if hasattr(value, "tolist") else as_list(value))
        for pair in (item.items() if isinstance(item, Mapping) else [(str(item), item)])
    ]
    refuse_repeats(str(name) for name, _ in pairs)
    return dict(pairs)


def refuse_repeats(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{listing(repeated)} is there more than once. Give each its own name")


Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Named = Annotated[dict[Text, Text], BeforeValidator(_as_named)]
Share = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        keys = [str(key).strip().lower() for key in data]
        refuse_repeats(keys)
        for key in keys:
            if key not in cls.model_fields:
                raise ValueError(f"there is no key {key!r}. {suggest(key, cls.model_fields)}")
        return dict(zip(keys, data.values(), strict=True))


AnySection = TypeVar("AnySection", bound=Section)


def validated(section: type[AnySection], data: Any, where: str) -> AnySection:
    if not isinstance(data, Mapping):
        raise InputError(f"{where}: expected a mapping with keys such as {listing(section.model_fields, 3)}.")
    try:
        return section.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        parts = [str(part + 1 if isinstance(part, int) else part) for part in first["loc"] if "[" not in str(part)]
        message = first["msg"].removeprefix("Value error, ").replace("Field required", "this key is required")
        if message.startswith("Input should"):
            message = f"{str(first['input'])[:60]!r} {message.removeprefix('Input ')}"
        ending = "" if message.endswith((".", "?")) else "."
        raise InputError(": ".join(filter(None, [where, ".".join(parts), message + ending]))) from None
