"""Time and peak memory of preparing data and of one training epoch, on a small and a large generated set. Linux only.

python benchmarks/data_scale.py [--pairs 2000 20000]
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 32
TEST_SHARE = 0.1
SETTINGS = {
    "model.name": "cgan",
    "model.width": 4,
    "data.size": f"{SIDE}x{SIDE}",
    "train.epochs": 1,
    "train.batch": 128,
    "eval.metrics": ["scoot", "fsim"],
    "eval.gain": ["scoot", "fsim"],
    "train.ema": 0,
}


def generate(root: Path, pairs: int) -> None:
    random = np.random.default_rng(0)
    for number in range(pairs):
        photo = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize((SIDE, SIDE))
        sketch = photo.convert("L").point(lambda level: 255 - level)
        for role, image in (("photos", photo), ("sketches", sketch)):
            folder = root / ("test" if number < pairs * TEST_SHARE else "train") / role
            folder.mkdir(parents=True, exist_ok=True)
            image.save(folder / f"{number}.png", compress_level=0)


def anonymous_megabytes() -> float:
    """Mapped file pages are left out: the kernel drops them when it needs the room."""
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def work_of(stage: str, data: Path) -> Callable[[], object]:
    if stage.startswith("prepare"):
        from sketchlab.data.dataset import prepare

        return partial(prepare, data)
    from sketchlab.api import train

    return partial(train, SETTINGS, data, data.with_name("out"), "cpu")


def measure(stage: str, data: Path) -> tuple[float, float, float, float]:
    """CPU seconds, wall seconds, and megabytes after the imports and at the peak."""
    work = work_of(stage, data)
    samples, done = [anonymous_megabytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(anonymous_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    done.set()
    return time.process_time() - cpu, time.perf_counter() - wall, samples[0], max(*samples, anonymous_megabytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[2000, 20_000])
    counts = parser.parse_args().pairs
    print("| stage | pairs | CPU s | wall s | MB after imports | peak MB |\n|---|---|---|---|---|---|")
    for pairs in counts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["SKETCHLAB_CACHE"] = f"{scratch}/cache"
            generate(data := Path(scratch) / "data", pairs)
            for stage in ("prepare", "prepare again", "train one epoch"):
                # A new process each, so that no stage inherits another's memory.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    cpu, wall, before, peak = process.submit(measure, stage, data).result()
                print(f"| {stage} | {pairs:,} | {cpu:.1f} | {wall:.1f} | {before:.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
