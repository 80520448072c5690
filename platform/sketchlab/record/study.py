"""A study as the record holds it: rows, searches and comparisons. It does not depend on how a study file is written."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Keys = dict[str, Any]  # settings by dotted key

BASE = "base"  # the name of the row without changes


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class DimensionSpec(Stored):
    kind: Literal["choice", "log", "range"]
    values: list[Any]  # every choice, or both ends
    when: Keys = {}


class SearchSpec(Stored):
    trials: int
    space: dict[str, DimensionSpec]
    scale: Keys = {}  # cheaper settings for the trials and their confirmations
    confirm_top: int
    confirm_seeds: int
    early_stopping: bool


class Comparison(Stored):
    """A weighted sum of rows, which is tested against 0."""

    name: str
    kind: str
    row: str  # the row beside which the result is shown
    against: str
    weights: dict[str, float]  # by row

    @staticmethod
    def of_variant(row: str) -> "Comparison":
        return Comparison(name=row, kind="variant", row=row, against=BASE, weights={row: 1, BASE: -1})


class BaseSpec(Stored):
    rows: dict[str, Keys]  # the settings that each changes; the base comes first
    searches: dict[str, SearchSpec]  # by the row that it tunes
    comparisons: list[Comparison]
    min_seeds: int  # both are 0 if the search's winner is the only result
    max_seeds: int
    margin: float | None  # None stands for the objective's default
    published: dict[str, dict[str, dict[str, float]]]  # by source, row and metric, as the paper prints them

    @property
    def search_scale(self) -> Keys:
        return self.searches[BASE].scale if self.searches else {}

    @property
    def is_searched_in_full(self) -> bool:
        """Whether the search's winner is itself a result, and not only a choice of settings."""
        return bool(self.searches) and not self.search_scale

    def tuned_by(self, row: str) -> str:
        """The row from whose search's winner this row starts."""
        return row if row in self.searches else BASE


class StudySpec(Stored):
    name: str
    objective: str
    lower_is_better: list[str] = []  # the metrics for which that is so, since the user's are in no table
    bases: dict[str, BaseSpec] = {}  # none in the folder of `sketchlab train`, whose runs stand alone
    gpu_hours: float | None = None  # the budget
    upload_faces: bool = False
    document: Keys = {}  # the checked study file, only to be shown to people
