from pathlib import Path

import heplearn
from heplearn.cli.options import FolderOut, Overwrite, Threads


def demo(
    out: FolderOut = Path("heplearn-demo"),
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a search, write its ROOT files and study.yaml, train, and report."""
    from heplearn.api.folders import DEMO
    from heplearn.demo import write_demo
    from heplearn.outputs import new_folder

    with new_folder(out, DEMO, overwrite) as folder:
        write_demo(folder)
    print(f"Simulated the events. Now running: heplearn train {out / 'study.yaml'} -o {out / 'run'}")
    heplearn.train(out / "study.yaml", out / "run")
    print(f"Report: {out / 'run' / 'report.html'}")
    print(f"More:   heplearn train {out / 'analysis.yaml'} -o analysis  (adds data, systematics and a workspace)")
    print(f"Next:   heplearn apply {out / 'run'} {out / 'signal.root'} -o scores.root")
