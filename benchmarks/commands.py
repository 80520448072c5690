"""Each command and the Python API, on a small input and on one ten times as large."""

import json
import sys

from measure import SKETCHLAB, run, write_faces, write_parser

PAIRS = 20, 200  # in each of train and test
SETTINGS = {"model.name": "scagan", "model.width": 16, "data.size": "96x80", "train.epochs": 1}
SETTINGS |= {"eval.metrics": "scoot,fsim", "eval.gain": "scoot,fsim", "train.ema": 0}
SEEDS = 2
PARSER_STEPS = 400  # enough to find every face


def command_lines(home, parser):
    faces, out, study = home / "faces", home / "out", home / "study.yaml"
    study.write_text(json.dumps({"base": SETTINGS, "ablation": {"seeds": SEEDS}}))
    photos, model = faces / "test/photos", out / "train"
    keys = [f"{key}={value}" for key, value in SETTINGS.items()]
    python = sys.executable, "-c"
    return {
        "`data`": (*SKETCHLAB, "data", faces),
        "`align`": (*SKETCHLAB, "align", faces, "--out", home / "aligned"),
        "`masks`": (*SKETCHLAB, "masks", photos, "--parser", parser, "--out", home / "masks"),
        "`score`": (*SKETCHLAB, "score", faces / "test/sketches", photos),
        "`plan`": (*SKETCHLAB, "plan", study, "--data", faces, "--out", out),
        "`train`": (*SKETCHLAB, "train", "--data", faces, "--out", out, *keys),
        "`draw`": (*SKETCHLAB, "draw", model, photos, "--out", home / "drawn"),
        "`run`": (*SKETCHLAB, "run", study, "--data", faces, "--out", out),
        "`report`": (*SKETCHLAB, "report", "study", "--out", out),
        "`status`": (*SKETCHLAB, "status", "study", "--out", out),
        "`sketchlab.train`": (*python, f"import sketchlab; sketchlab.train({SETTINGS}, '{faces}', '{home}/api')"),
        "`sketchlab.draw`": (*python, f"import sketchlab; sketchlab.draw('{model}', '{photos}', '{home}/api/drawn')"),
        "`sketchlab.run`": (*python, f"import sketchlab; sketchlab.run('{study}', '{faces}', '{home}/api')"),
    }


def commands(_baseline, folder):
    write_parser(folder / "parser", PARSER_STEPS)
    lines = []
    for pairs in PAIRS:
        write_faces(folder / str(pairs) / "faces", pairs, pairs)
        lines.append(command_lines(folder / str(pairs), folder / "parser"))
    print(f"\n| command | {PAIRS[0]} + {PAIRS[0]} pairs | {PAIRS[1]} + {PAIRS[1]} pairs | growth |\n|---|---|---|---|")
    for name in lines[0]:
        small, large = (run(*sized[name]) for sized in lines)
        cells = " | ".join(f"{ran.seconds:.1f} s" for ran in (small, large))
        print(f"| {name} | {cells} | {large.seconds / small.seconds:.1f}x |", flush=True)
