"""The command line, run in this process, for suites that hold every command to one property."""

import shlex
from pathlib import Path
from typing import NamedTuple

from typer.main import get_command
from typer.testing import CliRunner

from heplearn.cli import app
from heplearn.errors import InputError

COMMANDS = set(get_command(app).commands)
STORED = Path(__file__).parent / "stored" / "format1"


class Outcome(NamedTuple):
    code: int
    printed: str
    refusal: str | None


def heplearn(line):
    result = CliRunner().invoke(app, shlex.split(line))
    if result.exception and not isinstance(result.exception, InputError | SystemExit):
        raise result.exception
    refusal = str(result.exception) if isinstance(result.exception, InputError) else None
    return Outcome(result.exit_code, result.output, refusal)


def succeed(line):
    outcome = heplearn(line)
    assert outcome.code in (0, 3), outcome  # 3 is `check` finding a shift
    return outcome


def contents(folder):
    """Return each file's bytes, each link's target, and None for each folder."""
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
        )
        for path in Path(folder).rglob("*")
    }
