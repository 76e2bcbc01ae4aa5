from pathlib import Path
from typing import Annotated

from typer import Option

from heplearn.cli.options import Files, Overwrite
from heplearn.errors import InputError
from heplearn.reads import recording_reads

_MOST_ENTRIES = 100_000


@recording_reads()
def inspect(
    files: Files,
    config: Annotated[Path | None, Option(metavar="STUDY.yaml", help="Also write a starter config here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """List the trees and columns of files, with their types and ranges."""
    from heplearn.events.formats import names_events, open_every_table
    from heplearn.events.summary import summarise
    from heplearn.outputs import new_file
    from heplearn.report.terminal import show_columns
    from heplearn.study.starter import starter_config

    if config and names_events(str(config)):
        raise InputError(f"{config} is the name of a file of events. Give --config one like study.yaml.")
    sources = [source for spec in files for source in open_every_table(spec)]
    for source in sources:
        show_columns(source.name, source.count(), summarise(source, _MOST_ENTRIES), _MOST_ENTRIES)
    if config:
        with new_file(config, overwrite) as scratch:
            scratch.write_text(starter_config(sources, config.parent), encoding="utf-8")
        print(f"Wrote {config}. Check its labels, then run: heplearn train {config} -o RUN")
