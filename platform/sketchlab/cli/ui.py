from typing import Annotated

import typer

from sketchlab.cli.options import Out
from sketchlab.environment import DEFAULT_OUT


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
    from sketchlab.tracking.catch_up import Pages, catch_up, read_studies
    from sketchlab.tracking.destination import Destination
    from sketchlab.tracking.server import HOST, listen, serve

    def print_links(address: str, studies: list[Pages], ending: str) -> None:
        for pages in studies:
            print(f"{pages.study}\n  runs:    {address}{pages.runs}\n  compare: {address}{pages.comparison}\n")
        print(f"MLflow is at {address} {ending}", flush=True)

    folder = Folder.at(out)
    histories, destination = read_studies(folder), Destination.of(folder)
    if destination.is_server:
        print_links(str(destination), catch_up(destination, histories), "and is up to date.")
        return
    with listen(port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        studies = catch_up(destination, histories)
        serve(destination, listener, lambda: print_links(address, studies, "until Ctrl-C."))
