"""Where the time and memory of a full-size `sketchlab train` go. Run as a script, it is that command with timers."""

import functools
import json
import sys
import time
from collections import Counter

from measure import run, write_faces

EPOCHS = {"panet": 4, "cagan": 10}  # about four minutes of each on two cores, and so at least one checkpoint


def full_run(_baseline, folder):
    faces = write_faces(folder / "faces", 88, 1)  # as many as CUHK trains on
    for model, epochs in EPOCHS.items():
        keys = (
            f"model.name={model}",
            f"train.epochs={epochs}",
            "eval.metrics=scoot,fsim",
            "eval.gain=scoot,fsim",
            "train.ema=0",
        )
        ran = run(sys.executable, __file__, "train", "--data", faces, "--out", folder / model, "--device", "cpu", *keys)
        seconds = json.loads(ran.output.splitlines()[-1])
        beside = {part: seconds.get(part, 0) / seconds["run"] for part in ("loading", "logging", "checkpoints")}
        shares = ", ".join(f"{part} {share:.2%}" for part, share in beside.items())
        missed = ", **missed**" * (sum(beside.values()) >= 0.05)
        print(f"| `train` {model}, {seconds['run']:.0f} s: {shares} | | {sum(beside.values()):.1%} | | 5%{missed} |")
        print(f"| … peak memory, with MLflow and a checkpoint | | {ran.peak_megabytes:,.0f} MB | | |", flush=True)


def timed_command():
    from sketchlab.cli.app import main
    from sketchlab.engine import single_run
    from sketchlab.record.journal import Record
    from sketchlab.training import batches, loop

    seconds = Counter()

    def time_calls(owner, name, part):
        plain = getattr(owner, name)

        @functools.wraps(plain)
        def timed(*arguments, **options):
            began = time.perf_counter()
            found = plain(*arguments, **options)
            seconds[part] += time.perf_counter() - began
            return found

        setattr(owner, name, timed)

    time_calls(single_run, "_follow", "run")
    time_calls(batches.Batches, "_load", "loading")
    time_calls(loop, "fitted", "loading")
    time_calls(Record, "append", "logging")
    for name in ("save_checkpoint", "offloaded", "save_generator"):
        time_calls(loop, name, "checkpoints")
    try:
        main(sys.argv[1:])
    finally:
        print(json.dumps(seconds))


if __name__ == "__main__":
    timed_command()
