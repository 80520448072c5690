"""Measures sketchlab beside its baselines, and prints the tables of docs/performance.md. Leave the machine idle."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

import torch

from measure import HEADER
from sketchlab.hardware import device_name

# Each is a function of the baseline's path and an empty folder, in the module named here.
PARTS = {
    "steps": "steps",
    "drawing": "steps",
    "scores": "scores",
    "overhead": "whole_study",
    "whole_study": "whole_study",
    "search": "search",
    "wider": "steps",
    "full_run": "full_run",
    "early_stopping": "search",
    "commands": "commands",
    "runs_needed": "runs_needed",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the plain implementation's script")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    if not arguments.baseline.is_file():
        parser.error(f"{arguments.baseline} does not exist. Name the baseline: make bench BASELINE=PATH.")
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
    print(f"On {device_name(torch.device('cpu'))}, {torch.get_num_threads()} threads, torch {torch.__version__}.")
    print("For the GPU rows, run `make gpu-check`.", HEADER, sep="\n\n", flush=True)
    os.environ |= {"RAY_ADDRESS": "local", "MLFLOW_DISABLE_TELEMETRY": "true"}
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SKETCHLAB_CACHE"] = f"{folder}/cache"
            getattr(importlib.import_module(PARTS[part]), part)(arguments.baseline.resolve(), Path(folder))


if __name__ == "__main__":
    main()
