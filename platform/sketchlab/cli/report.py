from typing import Annotated

import typer

from sketchlab.cli.options import Out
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
    from sketchlab.report.find import find_record
    from sketchlab.report.results import Results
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
