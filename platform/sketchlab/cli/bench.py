from typing import Annotated

import typer

from sketchlab.cli.common import Device, Overrides

bench = typer.Typer(help="Time parts of sketchlab.", no_args_is_help=True)


@bench.command()
def step(
    model: Annotated[str, typer.Argument(help="panet, cagan, scagan or cgan.")],
    overrides: Overrides = None,
    size: Annotated[str, typer.Option(metavar="HxW", help="Of the images.")] = "256x256",
    batch: Annotated[int, typer.Option(metavar="N", help="Images in a step.")] = 1,
    device: Device = None,
    infer: Annotated[bool, typer.Option("--infer", help="Time the generator's forward pass alone.")] = False,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="Steps to time, after one to warm up.")] = 5,
) -> None:
    """Time the step that training runs. The last line is its median, in seconds.

    Example: sketchlab bench step panet --size 256x256 train.precision=float32
    """
    import torch

    from sketchlab.config.resolve import resolve
    from sketchlab.config.yaml_text import parse_overrides
    from sketchlab.hardware import choose_device, device_name, fastest_precision
    from sketchlab.training.timing import StepTimer

    keys = {"model.name": model, "data.size": size, "train.batch": batch, "train.ema": 0}  # most steps skip the average
    keys |= parse_overrides(overrides or [])
    chosen = choose_device(device)
    settings = resolve(keys).with_precision(fastest_precision(chosen))
    work = "forward pass in float32" if infer else f"training step in {settings.train.precision}"
    print(f"{model} ({settings.model.preset}) {work}, on {device_name(chosen)} with {torch.get_num_threads()} threads")
    timer = StepTimer(settings, chosen)
    print(f"{timer.forward(steps) if infer else timer.step(steps):.4f}")
