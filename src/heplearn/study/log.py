"""What a study tells its user as it goes."""

from dataclasses import dataclass, field


@dataclass
class Log:
    """Collects notes. A subclass shows them, and the progress, as they come."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    omitted: dict[str, list[str]] = field(default_factory=dict)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def omit(self, columns: list[str], reason: str) -> None:
        """Record that columns are not default features."""
        self.omitted.setdefault(reason, []).extend(columns)

    def as_metrics(self) -> dict[str, object]:
        omitted = {name: reason for reason, names in self.omitted.items() for name in names}
        return {"omitted": omitted, "notes": self.notes, "warnings": self.warnings}

    def begin(self, stage: str, steps: int | None = None) -> None:
        """A stage starts, and the one before it is over."""

    def advance(self) -> None:
        """One step of the stage is done. It may be called from any thread."""
