"""A training step, a forward pass and `draw`, each beside the baseline's."""

import sys

import torch

from measure import SKETCHLAB, row, run, write_faces
from sketchlab.hardware import fastest_precision

ROUNDS = 3  # the two sides alternate, since a shared machine's speed drifts. The median round is reported.

# What is timed, the baseline's arguments, and ours where they differ. The baseline takes no size that needs padding.
WIDER = [
    ("PANet step, 250x200", "panet --size 256x200 --steps 1", "panet --size 250x200"),
    ("PANet step, 96x80", "panet --size 96x80", None),
    ("PANet step, 512x512", "panet --size 512x512 --steps 1", None),
    ("PANet step, batch 4, 96x80", "panet --size 96x80 --batch 4 --steps 1", None),
    ("PANet step, `paper` preset, 96x80", "panet --size 96x80", "panet --size 96x80 model.preset=paper"),
    ("CA-GAN step, 250x200", "cagan", "cagan --size 250x200"),
    ("CA-GAN step, 512x512", "cagan --size 512x512", None),
    ("CA-GAN step, batch 4", "cagan --batch 4", None),
    ("CA-GAN step, `released` layers", "cagan", "cagan model.preset=released loss.perceptual=0"),
    ("CA-GAN forward pass", "cagan --infer", None),
]
UNMATCHED = [
    "panet model.width=16",
    "cagan model.width=16",
    "scagan",
    "cagan --size 96x80",
    "panet --batch 4 --steps 1",
]


def ours(arguments):
    return run(*SKETCHLAB, "bench", "step", "--device", "cpu", *arguments.split())


def steps(baseline, _folder):
    mixed = fastest_precision(torch.device("cpu")) == "bfloat16"
    for model, title, target, mixed_target in (("panet", "PANet", 6, 8), ("cagan", "CA-GAN", 2, 2)):
        precisions = ["auto", "float32"] if mixed else ["auto"]
        rounds = [
            [run(sys.executable, baseline, model), *(ours(f"{model} train.precision={each}") for each in precisions)]
            for _ in range(ROUNDS)
        ]
        plain, fast, *full = (
            sorted(side, key=lambda ran: ran.figure)[ROUNDS // 2] for side in zip(*rounds, strict=True)
        )
        row(f"{title} training step", plain.figure, fast.figure, mixed_target if mixed else target)
        for ran in full:
            row("… in float32", plain.figure, ran.figure, target)
        row("… peak memory", plain.peak_megabytes, fast.peak_megabytes, 1, "MB")


def drawing(baseline, folder):
    faces = write_faces(folder / "faces", 2, 100)
    one_step = "train.epochs=1", "data.val=0", "eval.metrics=scoot", "eval.gain=scoot,fsim", "train.ema=0"
    run(*SKETCHLAB, "train", "--data", faces, "--out", folder, "--device", "cpu", *one_step)
    plain = run(sys.executable, baseline, "panet", "--infer").figure
    row("PANet forward pass", plain, ours("panet --infer").figure, 3)
    drawn = run(
        *SKETCHLAB, "draw", folder / "train", faces / "test/photos", "--out", folder / "drawn", "--device", "cpu"
    )
    row("`draw` on 100 photos, against 100 forward passes", 100 * plain, drawn.seconds, 3)


def wider(baseline, _folder):
    plain = {}
    for what, theirs, arguments in WIDER:
        plain[theirs] = plain.get(theirs) or run(sys.executable, baseline, *theirs.split()).figure
        row(what, plain[theirs], ours(arguments or theirs).figure, 1)
    for arguments in UNMATCHED:
        print(f"| `bench step {arguments}` | | {ours(arguments).figure:.3g} s | | |", flush=True)
