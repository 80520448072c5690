"""Brings the store up to date with every study in a folder, from nothing if need be."""

from dataclasses import dataclass

from sketchlab.errors import UserError
from sketchlab.progress import Progress, say
from sketchlab.record.journal import holds_a_study, studies_in
from sketchlab.storage import Folder
from sketchlab.tracking.destination import Destination
from sketchlab.tracking.history import History
from sketchlab.tracking.quiet import quiet_mlflow


@dataclass(frozen=True)
class Pages:
    """A study's pages, from the root of the server."""

    study: str
    runs: str
    comparison: str


def read_studies(out: Folder) -> list[History]:
    """A damaged study is passed over, unless there is no other."""
    if holds_a_study(out):
        raise UserError(f"{out} is one study's folder. Give --out the folder that holds it.")
    histories = []
    for name in studies_in(out):
        try:
            histories.append(History(out / name))
        except UserError as error:
            say(f"{name} is left out: {error}")
    if not histories:
        raise UserError(f"There is no study in {out}. Give the --out that a study was run with, or run one first.")
    return histories


def catch_up(destination: Destination, histories: list[History]) -> list[Pages]:
    with quiet_mlflow():
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        from sketchlab.tracking.mirror import Mirror
        from sketchlab.tracking.pages import comparison_page, runs_page
        from sketchlab.tracking.store import Store

        pages = []
        try:
            store = Store.open(destination)
            for history in histories:
                name = history.state.study.name
                with Progress(f"Updating MLflow from {name}") as progress:
                    mirror = Mirror(store, history, progress.update)
                    mirror.sync(results=True)
                pages.append(Pages(name, runs_page(mirror), comparison_page(mirror)))
        except (MlflowException, SQLAlchemyError, OSError) as error:
            way_out = (
                "Check MLFLOW_TRACKING_URI and its server, or unset it to use a local store."
                if destination.named
                else "Check that its folder can be written. If it is damaged, delete it: it is rebuilt from the record."
            )
            raise UserError(
                f"MLflow at {destination} cannot be updated ({destination.explain(error)}). {way_out}"
            ) from None
    return pages
