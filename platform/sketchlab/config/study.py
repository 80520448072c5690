"""The types of a study file's own keys: its bases, searches, ablations, resources and budget."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from sketchlab.config.questions import BASE as BASE
from sketchlab.config.questions import Questions
from sketchlab.config.settings import Keys, Section
from sketchlab.config.values import as_text, as_value, check_keys
from sketchlab.config.yaml_text import flatten
from sketchlab.metrics import METRICS

Dotted = BeforeValidator(lambda keys: flatten(keys) if isinstance(keys, dict) else keys)
Changes = Annotated[Keys, Dotted]
RowName = Annotated[str, BeforeValidator(as_text)]
FolderName = Annotated[str, Field(pattern=r"^\w[\w .+-]*$", max_length=80)]
BaseName = Annotated[FolderName, BeforeValidator(as_text)]


class Part(Section):
    """A section of a study file. It suggests the nearest key in place of an unknown one."""

    @model_validator(mode="before")
    @classmethod
    def _suggest_the_nearest_key(cls, values: Any) -> Any:
        if isinstance(values, dict):
            check_keys(values, cls.model_fields)
        return values


class Dimension(Part):
    """The values that a search may give one key."""

    choice: tuple[Any, ...] | None = Field(None, min_length=2)
    """One of these values."""
    log: tuple[float, float] | None = None
    """From low to high, on a log scale."""
    range: tuple[float, float] | None = None
    """From low to high, evenly."""
    when: Changes = Field({})
    """The key is searched only in trials that have these settings."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(kind is not None for kind in (self.choice, self.log, self.range)) != 1:
            raise ValueError("give one of choice: [a, b, ...], log: [low, high] and range: [low, high]")
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError("the lower end comes first, and the two must differ")
        if self.log and self.log[0] <= 0:
            raise ValueError("a log scale needs ends above 0; use range instead")
        return self

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.log or self.range

    @property
    def extremes(self) -> tuple[Any, ...]:
        """Every choice, or both ends."""
        return self.choice or self.bounds or ()

    def holds(self, value: Any) -> bool:
        if self.bounds:
            return isinstance(value, int | float) and self.bounds[0] <= value <= self.bounds[1]
        return value in self.extremes


class Confirm(Part):
    top: int = Field(3, ge=1)
    """How many of the best trials are trained again before one is named the winner. 1 skips this."""
    seeds: int = Field(2, ge=1, le=100)
    """How many new seeds each of those trials is trained with."""


class Search(Part):
    trials: int = Field(ge=1, le=100_000)
    """How many settings are tried."""
    space: dict[str, Dimension] = Field(min_length=1)
    """The values to try, by dotted key."""
    scale: Changes = Field({})
    """Cheaper settings for the trials alone, such as a smaller size. The winner is then trained with the base's."""
    confirm: Confirm = Confirm()
    early_stopping: bool = True
    """Whether weak trials are stopped before their last epoch."""


class Seeds(Part):
    min: int = Field(5, ge=1, le=200)
    """Seeds that every row gets. `seeds: N` sets both this and `max`."""
    max: int = Field(10, ge=1, le=200)
    """The most seeds that a row gets while its verdict is undecided."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        """A number sets both `min` and `max`. If only one is given, the other's default moves so that they fit."""
        if isinstance(value, int | str):
            return {"min": value, "max": value}
        if isinstance(counts := as_value(value), dict) and all(isinstance(count, int) for count in counts.values()):
            return {"min": min(5, counts.get("max", 5)), "max": max(10, counts.get("min", 10))} | value
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min is {self.min} and max is {self.max}; set both, as in ablation.seeds={self.max}")
        return self


class Ablation(Part):
    variants: dict[str, Changes] = Field({}, max_length=50)
    """Rows that are each tested against the base. Each has a name, and the settings that it changes."""
    steps: dict[str, Changes] = Field({}, max_length=50)
    """Rows that each add their changes to the row before, and are tested against it."""
    factors: dict[str, Changes] = Field({}, max_length=5)
    """Changes that are trained in all combinations. Each gets a verdict, and so does the interaction of each two."""
    sweep: Annotated[dict[str, Annotated[tuple[Any, ...], Field(min_length=1, max_length=50)]], Dotted] = Field(
        {}, max_length=10
    )
    """By dotted key, a list of values. Each gets a row that is tested against the base."""
    compare: tuple[tuple[RowName, RowName], ...] = Field((), max_length=100)
    """Pairs of rows, by name. The first of each is tested against the second."""
    seeds: Seeds = Seeds()
    margin: float | None = Field(None, ge=0)
    """A smaller difference in the objective does not matter. By default 0.005, or 1 for FID."""
    retune: bool = False
    """Whether each variant gets a search of its own, as large as the base's."""
    published: dict[str, dict[str, dict[Literal[*METRICS], float]]] = Field({})  # type: ignore[valid-type]
    """Scores from papers, in the units that they print, as `{source: {row: {metric: score}}}`."""

    @field_validator("compare", mode="before")
    @classmethod
    def _check_pairs(cls, pairs: Any) -> Any:
        if not (
            isinstance(pairs, list | tuple) and all(isinstance(each, list | tuple) and len(each) == 2 for each in pairs)
        ):
            raise ValueError("it should be a list of pairs, as in [[a, b]]")
        return pairs

    def questions(self, twins: Mapping[str, str]) -> Questions:
        questions = Questions(twins)
        questions.add_variants(self.variants)
        questions.add_steps(self.steps)
        questions.add_factors(self.factors)
        questions.add_sweeps(self.sweep)
        questions.add_pairs(self.compare)
        return questions


class Base(Part):
    settings: Keys
    search: Search | None = None
    ablation: Ablation | None = None
    twins: dict[str, str] = Field({}, exclude=True)  # found when the study is checked; see `Questions`

    @property
    def questions(self) -> Questions:
        return self.ablation.questions(self.twins) if self.ablation else Questions({})

    @property
    def rows(self) -> dict[str, Keys]:
        """Each row of the table with its changes, the base first."""
        return self.questions.rows

    @property
    def search_scale(self) -> Keys:
        return self.search.scale if self.search else {}

    def keys_of(self, row: str, searched: Keys, searching: bool = False) -> Keys:
        """The keys of a run of this row. With `searching`, the run is a trial or confirms one, and is scaled down."""
        return self.settings | (self.search_scale if searching else {}) | searched | self.rows[row]

    @property
    def seeds(self) -> Seeds:
        """Without an ablation the base is trained once, or not at all if the search trained it at full size."""
        count = 0 if self.search and not self.search.scale else 1
        return self.ablation.seeds if self.ablation else Seeds.model_construct(min=count, max=count)

    def search_of(self, row: str) -> Search | None:
        """The search that tunes this row. A variant's leaves out the keys that the variant sets."""
        if row == BASE or self.search is None:
            return self.search
        space = {key: values for key, values in self.search.space.items() if key not in self.rows[row]}
        is_retuned = self.ablation and self.ablation.retune and space
        return self.search.model_copy(update={"space": space}) if is_retuned else None


class Resources(Part):
    workers: int = Field(1, ge=1, le=1024)
    """DDP workers for each run."""
    gpus: float | None = Field(None, ge=0, le=1)
    """GPUs for each worker. By default, one-worker runs share a GPU as far as their measured memory allows."""
    cpus: int | None = Field(None, ge=1)
    """CPUs, and so threads, for each worker."""
    concurrency: int | None = Field(None, ge=1)
    """Runs at once. By default as many as fit, up to 8."""
    timeout: float = Field(600, ge=1)
    """Seconds after which a DDP worker that keeps the others waiting counts as frozen, and its run is restarted."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.workers > 1 and self.gpus not in (None, 0, 1):
            raise ValueError("DDP workers cannot share a GPU; set gpus to 1, or workers to 1")
        return self


class Budget(Part):
    gpu_hours: float | None = Field(None, gt=0)
    """The limit for the whole study, across resumes. An hour of a worker without a GPU also counts as a GPU hour."""


class Study(Part):
    name: FolderName
    """The study's folder in `--out`. By default, the file's name."""
    bases: dict[BaseName, Base] = Field(min_length=1)
    """Several bases by name. Each may have its own `base`, `search` and `ablation`, which override the study's."""
    objective: Annotated[str, AfterValidator(str.lower)] = "gain"
    """`gain`, or one metric. It drives the search, the choice of checkpoint and the verdicts."""
    resources: Resources = Resources()
    budget: Budget = Budget()
    keep: Literal["ablation", "best", "all"] = "ablation"
    """Which runs keep their generators, besides the best trials: all ablation runs, each row's best seed, or all."""
    upload_faces: bool = False
    """Whether pictures of faces are sent to the MLflow server or database that `MLFLOW_TRACKING_URI` names."""
