"""From what a user typed to the study's record."""

from pathlib import Path

from sketchlab.config.load import LARGEST_FILE, shipped_studies
from sketchlab.config.yaml_text import parse_yaml
from sketchlab.errors import UserError, suggest
from sketchlab.record.journal import Record, holds_a_study, studies_in
from sketchlab.storage import Folder


def find_record(study: str, out: str) -> Record:
    """`study` is a study's name in `out`, its folder, or a study file or shipped study that gives that name."""
    root = Folder.at(out)
    is_name = "/" not in study and study not in ("", ".", "..")
    for folder in [root / study, Folder.at(study)] if is_name else [Folder.at(study)]:
        if holds_a_study(folder):
            return Record(folder)
    if "://" in study:
        raise UserError(f"{Folder.at(study)} holds no study's record. Name the folder that has record/ in it.")
    name = _declared_name(study) or study
    if holds_a_study(root / name):
        return Record(root / name)
    known = studies_in(root)
    hint = suggest(name, known) if known else "It holds no studies: give the --out that the study was run with."
    raise UserError(f"There is no study {name!r} in {root}. {hint}")


def _declared_name(study: str) -> str | None:
    """Reads the name alone: checking the whole study would build its models."""
    given = Path(study).expanduser()
    shipped = shipped_studies().get(study.removeprefix("search_spaces/").removesuffix(".yaml"))
    path = given if given.is_file() else shipped
    if path is None or path.stat().st_size > LARGEST_FILE:
        return None
    document = parse_yaml(path.read_bytes(), str(path))
    return str(document.get("name", path.stem)) if isinstance(document, dict) else None
