"""The papers' figures, which `sketchlab figure` draws from a study's generators and saves in its folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import ImageFilter
from torch import Tensor

from sketchlab.analysis.progress import latest_single_run
from sketchlab.analysis.search import Point
from sketchlab.data.canvas import restore
from sketchlab.errors import UserError, suggest
from sketchlab.images import Pixels, from_pillow, size_of, to_pillow
from sketchlab.inference.predictor import Predictor
from sketchlab.metrics import fsim, scoot
from sketchlab.progress import say, tracked
from sketchlab.record.journal import Record
from sketchlab.report.figures.inputs import DoesNotApply, FigureInputs, FigureOptions, ShownFace, TrainedRow
from sketchlab.report.figures.sampling import sampling
from sketchlab.report.figures.style import curves, encoded, note, panels, show, styled, wrapped
from sketchlab.storage import Folder
from sketchnets.losses import ssim
from sketchnets.panet import PANet

FOLDER = "paper-figures"
LOSSES = {"l1": "global L1 (pixels from −1 to 1)", "adversarial": "generator's adversarial loss"}
WIDEST_WINDOW = 40  # epochs over which losses are averaged, as in the paper
SCALE_PERCENTILES = (1, 99)  # of a feature map, which are shown darkest and brightest
DISTURBANCE = 2 / 250  # the blur and the shift, as a share of the height: two pixels in the papers' crop


def losses(inputs: FigureInputs) -> Figure:
    """Each row's global L1 and adversarial loss over training: CA-GAN's figure 8."""
    rows = inputs.rows
    window = inputs.options.smooth or min(WIDEST_WINDOW, max(1, min(row.chosen.epoch for row in rows) // 10))
    mixed = len({row.settings["loss.adversarial"] for row in rows}) > 1

    def points(row: TrainedRow, loss: str) -> list[Point]:
        epochs, seeds = smoothed(row, loss, window)
        return list(map(Point, epochs, seeds.mean(0), seeds.min(0), seeds.max(0)))

    names = [row.title + (f" [{row.settings['loss.adversarial']}]" if mixed else "") for row in rows]
    figure = curves({title: [points(row, loss) for row in rows] for loss, title in LOSSES.items()}, names)
    note(
        figure,
        f"{inputs.direction}, on training pairs. Lines are means over seeds, and bands their range."
        + (f" Averaged over {window} adjacent epochs." if window > 1 else "")
        + (" Adversarial losses of different kinds are on different scales." if mixed else ""),
    )
    return figure


def smoothed(row: TrainedRow, loss: str, window: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The middle epoch of each window, and its mean for each seed. Only whole windows are used."""
    epochs = sorted(set.intersection(*(set(run.losses) for run in row.runs)))
    values = np.array([epochs, *([run.losses[epoch][loss] for epoch in epochs] for run in row.runs)], np.float64)
    means = np.lib.stride_tricks.sliding_window_view(values, min(window, len(epochs)), axis=1).mean(2)
    return means[0], means[1:]


def grid(inputs: FigureInputs) -> Figure:
    """Input, each row's drawing and the ground truth: PANet's figures 1, 7 and 9, and CA-GAN's 3 to 7."""
    faces = inputs.faces
    columns = [(inputs.input_title, [face.source for face in faces])]
    for row in tracked(inputs.rows, "Drawing", len(inputs.rows)):
        predictor = inputs.predictor(row)
        columns.append((row.title, [predictor.draw(face.source, face.masks) for face in faces]))
    if references := [face.reference for face in faces if face.reference is not None]:
        columns.append(("ground truth", references))
    return _by_face(faces, [title for title, _ in columns], zip(*(pictures for _, pictures in columns), strict=True))


def _by_face(faces: list[ShownFace], titles: list[str], pictures: Iterable[Sequence[Pixels]]) -> Figure:
    """A line of pictures for each face."""
    figure, lines = panels(titles, [face.source for face in faces])
    for face, line, shown in zip(faces, lines, pictures, strict=True):
        line[0].set_ylabel(wrapped(face.name))
        for panel, picture in zip(line, shown, strict=True):
            show(panel, picture)
    return figure


def capm(inputs: FigureInputs) -> Figure:
    """Features before and after CAPM: PANet's figure 10."""
    row = next((row for row in inputs.rows if row.settings.get("model.regions")), None)
    if row is None:
        raise DoesNotApply("it needs a PANet with CAPM")
    predictor, pictures = inputs.predictor(row), []
    for face in inputs.faces:
        drawing, features = features_around_capm(predictor, face.source)
        pictures.append([face.source, *(_heat_map(each, predictor, face.source) for each in features), drawing])
    grids = [f"after, {n}×{n} regions" for n in row.settings["model.regions"]]
    figure = _by_face(inputs.faces, [inputs.input_title, "before CAPM", *grids, "drawing"], pictures)
    note(figure, f"{row.title}. The mean over channels, from dark (weak) to bright. Each map has its own scale.")
    return figure


def features_around_capm(predictor: Predictor, image: Pixels) -> tuple[Pixels, list[Tensor]]:
    """The drawing, and (C, H, W) features: CAPM's input, then each of its branches as the head sees it."""
    network = predictor.generator[-1]
    assert isinstance(network, PANet)
    assert network.capm is not None
    seen: list[Tensor] = []

    def keep(_part: object, _inputs: object, output: Tensor) -> None:
        seen.append(output[0].float().cpu().clone())

    with network.decoder.register_forward_hook(keep), network.merge.register_forward_hook(keep):
        drawing = predictor.draw(image)
    before, merged = seen
    return drawing, [before, *merged[len(before) * network.capm_skip :].chunk(len(network.capm.regions))]


def _heat_map(features: Tensor, predictor: Predictor, image: Pixels) -> Pixels:
    data = predictor.settings.data
    strength = features.mean(0)[: data.size[0], : data.size[1]].nan_to_num().numpy()
    low, high = np.percentile(strength, SCALE_PERCENTILES)
    colours: Pixels = colormaps["inferno"]((strength - low) / ((high - low) or 1), bytes=True)[..., :3]
    return restore(colours, size_of(image), data.fit, proportions=predictor.proportions)


def blur(inputs: FigureInputs) -> Figure:
    """How SSIM, Scoot and FSIM each rate a blurred sketch and a sharp one: PANet's figure 6."""
    if inputs.direction != "photo-to-sketch" or (face := inputs.faces[0]).reference is None:
        raise DoesNotApply("it needs a photo-to-sketch model and a face's own sketch")
    sketch, row = face.reference, inputs.rows[0]
    step = max(1, round(len(sketch) * DISTURBANCE))
    pictures = [
        ("artist's sketch", sketch),
        (f"blurred, σ = {step} px", from_pillow(to_pillow(sketch).filter(ImageFilter.GaussianBlur(step)))),
        (f"sharp, moved {step} px", np.pad(sketch, ((step, 0), (step, 0), (0, 0)), "edge")[:-step, :-step]),
        (row.title, inputs.predictor(row).draw(face.source, face.masks)),
    ]
    figure, [line] = panels([title for title, _ in pictures], [sketch])
    figure.set_figheight(figure.get_figheight() + 0.5)
    for panel, (_, picture) in zip(line, pictures, strict=True):
        show(panel, picture)
        scores = [f"{name:<5} {100 * value:5.1f}" for name, value in _scores(sketch, picture).items()]
        panel.set_xlabel("\n".join(scores), family="monospace")
    note(figure, f"{face.name}. Each is scored against the artist's sketch, in percent. Higher is better.")
    return figure


def _scores(reference: Pixels, candidate: Pixels) -> dict[str, float]:
    real, fake = (torch.tensor(image[None, None, ..., 0] / 127.5 - 1) for image in (reference, candidate))
    return {
        "SSIM": ssim(fake, real).item(),
        "Scoot": scoot.compare(scoot.features(reference), scoot.features(candidate)),
        "FSIM": fsim.compare(fsim.features(reference), fsim.features(candidate)),
    }


# Losses come first: they need only the record, and so are drawn even if the data is gone.
KINDS: dict[str, Callable[[FigureInputs], Figure]] = {
    "losses": losses,
    "grid": grid,
    "sampling": sampling,
    "capm": capm,
    "blur": blur,
}


def make_figures(record: Record, kind: str | None, base: str | None, options: FigureOptions) -> Iterator[str]:
    """Yields each file's location once it is written. No kind, or no base, means all."""
    if kind is not None and kind not in KINDS:
        raise UserError(f"There is no figure {kind!r}. {suggest(kind, KINDS)}")
    if options.photos and options.validation:
        raise UserError("--photos and --validation both say which faces to show. Give one of them.")
    reason, made = "", False
    for inputs in _inputs_by_base(record, base, options):
        for name in [kind] if kind else KINDS:
            parts = [name, *[inputs.base] * (len(record.state.study.bases) > 1)]
            if inputs.origin != "test" and name != "losses":
                parts.append(inputs.origin)
            try:
                with styled():
                    paths = save(KINDS[name](inputs), record.folder / FOLDER, "-".join(parts))
            except DoesNotApply as lack:
                reason = str(lack)
            else:
                made = True
                yield from paths
    if not made:
        raise UserError(f"The {kind} figure does not apply here: {reason}. Leave the kind out to get those that do.")


def save(figure: Figure, folder: Folder, name: str) -> list[str]:
    files = {f"{name}.{suffix}": content for suffix, content in encoded(figure, "pdf", "png").items()}
    try:
        for file, content in files.items():
            folder.write(file, content)
    except OSError as error:
        raise UserError(
            f"{folder} cannot be written ({error.strerror}). Copy the study to a folder of yours."
        ) from None
    return [f"{folder}/{file}" for file in files]


def _inputs_by_base(record: Record, base: str | None, options: FigureOptions) -> list[FigureInputs]:
    bases = record.state.declared.pairs  # the folder of `sketchlab train` has its base here, and none in its study
    if base is not None and base not in bases:
        raise UserError(f"The study has no base {base!r}. {suggest(base, bases)}")
    by_base = [FigureInputs(record, name, options) for name in ([base] if base else bases)]
    declared = [(inputs, row) for inputs in by_base for row in inputs.declared_rows]
    known = dict.fromkeys(row for _, row in declared)
    for row in options.rows:
        if row not in known:
            raise UserError(f"The study has no row {row!r}. Choose from: {'; '.join(known)}.")
    if not any(inputs.rows for inputs in by_base):
        single = latest_single_run(record.state)
        lack = f"The latest run, {single.title}, has not finished" if single else "No run has finished"
        raise UserError(
            f"{lack} in {record.folder}. If it was stopped, run it again to go on. With --validation, a run under way "
            "is shown once it has a validation and a checkpoint, unless it is a search's trial."
        )
    for inputs, row in declared:
        if row in (options.rows or known) and all(row != shown.name for shown in inputs.rows):
            say(f"Left out {inputs.base} / {row}, which has no finished run of its own.")
    by_base = [inputs for inputs in by_base if inputs.rows]
    if options.photos and len({inputs.direction for inputs in by_base}) > 1:
        raise UserError(f"Some bases read photos and others sketches. Name one with --base: {', '.join(bases)}.")
    return by_base
