"""`sketchlab score`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sketchlab.cli.common import print_json, print_table
from sketchlab.errors import UserError, some, suggest
from sketchlab.metrics import ALWAYS_SCORED, GAIN, GAIN_PARTS, METRICS, VGG, gain, metric_named
from sketchlab.progress import say, tracked

if TYPE_CHECKING:
    from sketchlab.data.candidates import Fitter
    from sketchlab.metrics.scorer import ImagePair, Measurement

Files = Sequence[tuple[Path, Path]]

PROBLEMS_SHOWN = 5


class CandidateFit(StrEnum):
    RESIZE = "resize"
    PAD = "pad"
    LETTERBOX = "letterbox"


class Direction(StrEnum):
    PHOTO_TO_SKETCH = "photo-to-sketch"
    SKETCH_TO_PHOTO = "sketch-to-photo"


def score(
    reference: Annotated[Path, typer.Argument(help="The artist's sketch, or a folder of them.")],
    candidate: Annotated[Path, typer.Argument(help="The image to judge, or a folder of them.")],
    source: Annotated[
        Path | None, typer.Option("--input", help="The photo, or a folder of them. With it, gain is given too.")
    ] = None,
    metrics: Annotated[str, typer.Option(help=f"Any of {','.join(METRICS)}.")] = "scoot,fsim",
    parts: Annotated[str, typer.Option("--gain", help="The metrics that gain is made of.")] = ",".join(GAIN_PARTS),
    fid_network: Annotated[
        str, typer.Option(help="canonical, a hub name such as timm/inception_v3.tv_in1k, or local weights.")
    ] = "canonical",
    vgg_network: Annotated[str, typer.Option(help="The VGG-16 of LPIPS and DISTS, or a folder with a copy.")] = VGG,
    fit: Annotated[
        CandidateFit | None,
        typer.Option(help="How candidates of another size got it. By default, as their content shows."),
    ] = None,
    direction: Annotated[
        Direction | None,
        typer.Option(help="Networks see sketches in grey and photos in colour. By default, as the files show."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with fractions in place of percent.")] = False,
) -> None:
    """Score images against their references: two files, or two folders paired by file name.

    Example: sketchlab score cuhk/test/sketches drawn --metrics scoot,fsim,nlda
    """
    from sketchlab.data.candidates import Fitter, are_photos
    from sketchlab.metrics import nlda
    from sketchlab.metrics.scorer import Scorer, summarise

    names, of_gain = _names(metrics, "--metrics"), _names(parts, "--gain")
    if source is None and GAIN.name in names:
        raise UserError("Gain is relative to the untouched input. Name the photos with --input.")
    if source:
        names = list(dict.fromkeys([*ALWAYS_SCORED, *of_gain, *(name for name in names if name != GAIN.name)]))
    files, inputs = _pair_files(reference, candidate), _pair_files(reference, source) if source else []
    scorer = Scorer(names, fid_network, vgg_network=vgg_network)
    in_colour = any(metric.network for metric in scorer.metrics.values()) and (
        direction is Direction.SKETCH_TO_PHOTO if direction else are_photos(files)
    )
    fitter = Fitter(files, fit)
    measurements = scorer.measure(_read(files, names, fitter, in_colour))
    scores = summarise(measurements)
    if inputs:
        needed = Scorer(dict.fromkeys([*ALWAYS_SCORED, *of_gain]), fid_network, vgg_network=vgg_network)
        of_inputs = needed.measure(_read(inputs, names, input_fitter := Fitter(inputs, None), in_colour))
        untouched = summarise(of_inputs)
        _explain_nans(inputs, of_inputs, {}, input_fitter)
        scores[GAIN.name] = gain(scores, untouched, [METRICS[name] for name in of_gain])
    for ((height, width), is_proportional), found in fitter.found.items():
        if found != "resize" or not is_proportional:
            say(f"Candidates of {height}x{width} differ in size from their references, and are read as --fit {found}.")
    _explain_nans(files, measurements, scores, fitter)

    if as_json:
        network = {"fid_network": scorer.network_name} if scorer.network_name else {}
        seed = {"nlda_seed": nlda.SEED} if "nlda" in scores else {}
        relative = {"gain_parts": of_gain, "untouched": untouched} if inputs else {}
        print_json({"count": len(files), **scores, **network, **seed, **relative})
    else:
        by_network = f" ({scorer.network_name}{', in colour' if in_colour else ''})"
        notes = {name: by_network for name in scores if metric_named(name).uses_fid_network}
        notes["nlda"] = f" ({nlda.SPLITS} splits, seed {nlda.SEED})"
        print_table(
            ["Pairs", *(metric_named(metric).title + notes.get(metric, "") for metric in scores)],
            [[str(len(files)), *(_shown(metric, value) for metric, value in scores.items())]],
        )


def _names(listed: str, option: str) -> list[str]:
    if not (names := list(dict.fromkeys(name.strip().lower() for name in listed.split(",") if name.strip()))):
        raise UserError(f"{option} is empty. {suggest('', METRICS)}")
    return names


def _pair_files(reference: Path, candidate: Path) -> Files:
    from sketchlab.data.pairing import match
    from sketchlab.images import list_files

    for path in (reference, candidate):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give two image files, or two folders of images.")
    if reference.is_dir() != candidate.is_dir():
        raise UserError(f"Only one of {reference} and {candidate} is a folder. Give two files, or two folders.")
    if not reference.is_dir():
        return [(reference, candidate)]

    listings = list_files(reference), list_files(candidate)
    for folder, images in zip((reference, candidate), listings, strict=True):
        if not images:
            raise UserError(f"{folder} holds no images. Give the folder that they lie in, not one above it.")
    matching = match(*listings)
    if matching.problems:
        lines = [f"{reference} and {candidate} do not pair up:", *matching.problems[:PROBLEMS_SHOWN]]
        if len(matching.problems) > PROBLEMS_SHOWN:
            lines.append(f"And {len(matching.problems) - PROBLEMS_SHOWN} more.")
        raise UserError("\n  ".join(lines))
    return matching.pairs


def _read(files: Files, metrics: Sequence[str], fitter: "Fitter", in_colour: bool) -> Iterator["ImagePair"]:
    """The references are as a study has them: photos in RGB, sketches in grey."""
    from sketchlab.images import grey, read_picture, rgb, size_of
    from sketchlab.metrics.planes import require_min_side

    for reference_path, candidate_path in tracked(files, "Scoring", len(files)):
        reference = read_picture(reference_path)
        if not all(METRICS[name].over_set for name in metrics):
            require_min_side(reference, str(reference_path))
        candidate = fitter.unpadded(read_picture(candidate_path), size_of(reference))
        yield rgb(reference) if in_colour else grey(reference), candidate


def _explain_nans(
    files: Files, measurements: Sequence["Measurement"], scores: Mapping[str, float], fitter: "Fitter"
) -> None:
    from sketchlab.images import grey, read_picture, size_of
    from sketchlab.metrics.planes import is_flat

    flat, featureless = [], []
    for pair, measurement in zip(files, measurements, strict=True):
        if any(math.isnan(measurement.get(name, 0)) for name in ALWAYS_SCORED):
            reference, candidate = map(read_picture, pair)
            images = reference, fitter.unpadded(candidate, size_of(reference))
            if culprits := [path for path, image in zip(pair, images, strict=True) if is_flat(grey(image))]:
                flat += culprits
            else:
                featureless.append(f"{pair[0]} with {pair[1]}")
    if flat:
        say(f"Scoot and FSIM are NaN for an image of a single grey level: {some(list(dict.fromkeys(flat)))}.")
    if featureless:
        say(f"A score is NaN where the images have no structure to compare: {some(featureless)}.")
    for metric in map(metric_named, scores):
        if len(files) < metric.fewest_pairs:
            say(f"{metric.title} is NaN because it needs at least {metric.fewest_pairs} pairs.")


def _shown(metric: str, value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return f"{value:.{metric_named(metric).decimals}{'%' if metric_named(metric).in_percent else 'f'}}"
