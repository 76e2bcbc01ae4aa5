"""The options of an agent. docs/agents.md describes them."""

from typing import Annotated, Any, Literal

from pydantic import Field

from heplearn.sections import Section

Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Options(Section):
    steps: Count = 1_000_000
    goal: float | Literal["auto"] | None = "auto"
    hidden: list[Count] = Field(default_factory=lambda: [64, 64])
    learning_rate: Annotated[float, Field(gt=0)] = 0.002
    discount: Fraction = 0.98
    trace_decay: Fraction = 0.9
    clip: Annotated[float, Field(gt=0)] = 0.2
    entropy: Annotated[float, Field(ge=0)] = 0.01
    copies: Count = 32
    rollout: Count = 32
    epochs: Count = 10
    batch_size: Count = 256
    episodes: Annotated[int, Field(ge=2)] = 100
    episode_limit: Count = 10_000
    environment_options: dict[str, Any] = Field(default_factory=dict)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
