"""The commands that show a stored study: `status`, `report`, `ui` and `figure`."""

import re
from typing import Annotated

import typer

from sketchlab.cli.common import Device, Json, Out
from sketchlab.cli.draw import MaskLayout, Masks
from sketchlab.environment import DEFAULT_OUT
from sketchlab.errors import UserError

RecordedStudy = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study's name in --out, its YAML file, or its folder.")
]


def report(study: RecordedStudy, out: Out = DEFAULT_OUT) -> None:
    """Rebuild a study's page, tables, figures and best generators from its record, also while it runs.

    Example: sketchlab report demo
    """
    from sketchlab.cli.summary import print_summary
    from sketchlab.report.results import Results, find_record
    from sketchlab.report.views import write_views

    record = find_record(study, out)
    try:
        write_views(record)
    except OSError as error:
        raise UserError(
            f"The report cannot be written into {record.folder} ({error.strerror or error}). "
            "Copy the study to a folder that you can write, or read it with `sketchlab status`."
        ) from None
    print_summary(Results(record))


def status(study: RecordedStudy, out: Out = DEFAULT_OUT, json: Json = False) -> None:
    """Show a study's progress, spend and standing, from any machine that can read its folder.

    Example: sketchlab status demo --out s3://bucket/runs
    """
    from sketchlab.cli.summary import print_status
    from sketchlab.report.results import find_record

    print_status(find_record(study, out).state, json)


def ui(
    out: Out = DEFAULT_OUT,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. 0 takes a free one.")] = 5000,
) -> None:
    """Bring MLflow up to date from the studies' records, and serve its pages until Ctrl-C.

    If MLFLOW_TRACKING_URI names a server, that one is updated and its links are printed. It gets pictures of
    faces only from studies that were run with upload_faces=true.

    Example: sketchlab ui --out ~/sketchlab-runs --port 5001
    """
    from sketchlab.storage import Folder
    from sketchlab.tracking.store import Store
    from sketchlab.tracking.sync import HOST, catch_up, listen, read_studies, serve

    def print_links(address: str, studies: list[tuple[str, str, str]], ending: str) -> None:
        for study, runs, comparison in studies:
            print(f"{study}\n  runs:    {address}{runs}\n  compare: {address}{comparison}\n")
        print(f"MLflow is at {address} {ending}", flush=True)

    folder = Folder.at(out)
    histories, store = read_studies(folder), Store.of(folder)
    if store.is_server:
        print_links(str(store), catch_up(store, histories), "and is up to date.")
        return
    with listen(port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        studies = catch_up(store, histories)
        serve(store, listener, lambda: print_links(address, studies, "until Ctrl-C."))


def figure(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A finished study: its name, file or folder.")],
    kind: Annotated[
        str | None, typer.Argument(metavar="[KIND]", help="losses, grid, sampling, capm or blur. By default, all.")
    ] = None,
    out: Out = DEFAULT_OUT,
    data: Annotated[str | None, typer.Option(metavar="DIR", help="The study's data, if it has moved.")] = None,
    base: Annotated[str | None, typer.Option(metavar="NAME", help="One of the study's bases.")] = None,
    row: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A row to show. Repeat it for more.")] = None,
    face: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A face to show. Repeat it for more.")] = None,
    count: Annotated[int, typer.Option(min=1, max=24, metavar="N", help="How many faces, if none is named.")] = 4,
    validation: Annotated[
        bool, typer.Option("--validation", help="Validation faces, in place of test faces. Shows runs under way too.")
    ] = False,
    photos: Annotated[str | None, typer.Option(metavar="DIR", help="Your own images, in place of test faces.")] = None,
    masks: Masks = None,
    mask_layout: MaskLayout = None,
    pixel: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="For sampling: a pixel of the photo. Repeat it for more.")
    ] = None,
    smooth: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For losses: epochs averaged. By default a tenth, up to 40.")
    ] = None,
    device: Device = None,
) -> None:
    """Draw the papers' figures from a finished study, as PDF and PNG in its paper-figures folder.

    Example: sketchlab figure panet-table4 sampling --pixel 100,140
    """
    from sketchlab.report.figures.inputs import FigureOptions
    from sketchlab.report.figures.paper import make_figures
    from sketchlab.report.results import find_record

    options = FigureOptions(
        data=data,
        rows=row or (),
        faces=face or (),
        count=count,
        validation=validation,
        photos=photos,
        masks=masks,
        mask_layout=mask_layout,
        pixels=[_row_and_column(text) for text in pixel or ()],
        smooth=smooth,
        device=device,
    )
    for path in make_figures(find_record(study, out), kind, base, options):
        print(path)


def _row_and_column(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*", text)
    if not numbers:
        raise UserError(f"--pixel is {text!r}. Write X,Y from the photo's top left corner, as in 100,140.")
    return int(numbers[2]), int(numbers[1])
