"""Notes, progress and tables in a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table as RichTable
from rich.text import Text

from heplearn.errors import listing
from heplearn.report import words
from heplearn.study.log import Log

if TYPE_CHECKING:
    from heplearn.events.summary import ColumnSummary


def plain_console(stderr: bool = False) -> Console:
    """Users' names are shown as they are, never read as markup. A log file gets unbroken lines."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not (console.is_terminal or console.is_jupyter):
        console.width, console.soft_wrap = 200, True
    return console


class _ShownLog(Log):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._task = progress, TaskID(-1)

    def note(self, text: str) -> None:
        super().note(text)
        self._progress.console.print(text)

    def warn(self, text: str) -> None:
        super().warn(text)
        self._progress.console.print(f"Warning: {text}", style="yellow")

    def omit(self, columns: list[str], reason: str) -> None:
        super().omit(columns, reason)
        self._progress.console.print(f"Not a feature ({reason}): {listing(columns, 30)}")

    def begin(self, stage: str, steps: int | None = None) -> None:
        if self._task in self._progress.task_ids:
            self._progress.remove_task(self._task)
        self._task = self._progress.add_task(stage, total=steps)
        if self._progress.disable:
            self._progress.console.print(f"{stage} ...")

    def advance(self) -> None:
        self._progress.advance(self._task)


@contextmanager
def study_log(verbose: bool) -> Iterator[Log]:
    if not verbose:
        yield Log()
        return
    console = plain_console()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    progress = Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    )
    with progress:
        yield _ShownLog(progress)


def show_table(table: words.Table, console: Console) -> None:
    shown = RichTable(
        title=Text(table.title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for i, name in enumerate(table.header):
        shown.add_column(Text(name), justify="right" if i else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*map(Text, row), style="bold" if row[0] == table.marked else None)
    console.print(shown)


def show(items: Iterable[str | words.Table]) -> None:
    console = plain_console()
    console.print()
    for item in items:
        if isinstance(item, str):
            console.print(item, soft_wrap="&&" in item or None)  # a selection stays in one piece, to be pasted
        else:
            console.print()
            show_table(item, console)


def show_columns(name: str, entries: int, summaries: dict[str, "ColumnSummary"], scanned: int) -> None:
    console, rows = plain_console(), []
    for column, summary in summaries.items():
        kind = "list of " * summary.column.depth + summary.column.dtype
        ends = [str(end) if isinstance(end, int) else words.number(end, 5) for end in (summary.low, summary.high)]
        values = listing(sorted(summary.words), 4) if summary.low is None else " to ".join(ends)
        rows += [] if summary.problem else [[column, kind, values, f"{summary.gaps:,}" if summary.gaps else ""]]
    title = f"{name}: {entries:,} entries" + (f"; values from the first {scanned:,}" if entries > scanned else "")
    console.print(title, style="bold")
    show_table(words.Table("", ["Column", "Type", "Values", "Missing"], rows), console)
    for column, summary in summaries.items():
        if summary.problem:
            console.print(f"Cannot read {column!r}: {summary.problem}")
