"""The command line. Each command imports its work when it runs, so that `--help` is instant."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import heplearn
from heplearn.cli import agent, apply, check, demo, explore, export, generate, import_tmva, inspect, reweight, train
from heplearn.cli.stopping import stopped_by_signals
from heplearn.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    inspect.inspect,
    train.train,
    apply.apply,
    export.export,
    import_tmva.import_tmva,
    check.check,
    explore.explore,
    reweight.reweight,
    generate.generate,
    agent.agent,
]


class _Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, of which Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not (option.multiple or option.is_flag):
                joined = " Join the cuts, as in '(a > 1) && (b < 2)'." if option.name == "cut" else " Give it once."
                raise InputError(f"{option.opts[0]} is given more than once, but takes one value.{joined}")
        return super().parse_args(ctx, args)


for command in _COMMANDS:
    app.command(cls=_Command)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"heplearn {heplearn.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Machine learning for particle physics: event files in, compared models and a report out."""


def main() -> None:
    # The libraries make a million objects that are never garbage; searching those takes a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        with stopped_by_signals():
            app()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        sys.exit(f"Error: {error.filename or 'cannot write the output'}: {cause}. Nothing was replaced.")
