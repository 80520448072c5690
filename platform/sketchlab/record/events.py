"""What the record holds. These types are a stored format, and do not depend on how a study file is written."""

import math
import time
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sketchlab.metrics import metric_named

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
    sweeps: dict[str, list[tuple[Any, str]]] = {}  # by key: each value, with the row that has it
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


FORMAT = 4  # `migration` reads the earlier ones
BUILT_IN = "built-in faces"  # in place of the data's location

Phase = Literal["search", "confirm", "ablation", "train"]
Ending = Literal["finished", "pruned", "diverged", "failed", "stopped"]
Scores = dict[str, float]


class Entry(Stored):
    format: int = FORMAT
    time: float = Field(default_factory=time.time)


class Allocation(Stored):
    """What each run was given."""

    workers: int = 1
    gpus: float = 0
    cpus: int = 1
    concurrency: int = 1
    whole_cards: bool = False  # whether the study's runs share GPUs that it pays for in full

    @property
    def each(self) -> str:
        """What one worker has, in words."""
        return f"{self.gpus:g} GPU and {self.cpus} CPU" if self.gpus else f"{self.cpus} CPU"

    def billed_workers(self, running: int) -> float:
        """GPU hours for each hour of a run, with so many under way. A worker without a GPU counts as one with."""
        if self.whole_cards:  # the last runs may each be alone on a card
            return min(running, math.ceil(self.concurrency * self.gpus)) / running
        return self.workers * (self.gpus or 1)


class Probe(Stored):
    """What a trial step with the user's code gave. After an edit, it shows whether the code still does the same."""

    layers: str  # a digest of the generator's names and shapes
    projections: list[list[float]]  # of the gradients, a drawing and its score, each on a few random directions


class Proposed(Entry):
    """A run is about to be launched. Proposed again, it is retried, promoted, or taken back after it was retired."""

    kind: Literal["proposed"] = "proposed"
    run: str
    base: str
    phase: Phase
    variant: str
    number: int  # of the trial in a search or confirmation; of the seed, from 1, in an ablation
    seed_offset: int  # from the seed of the base
    searched: Keys  # the values that a search gave it
    settings: Keys  # all of them
    objective: str = "gain"  # which chooses its checkpoint
    lower_is_better: bool = False  # for an objective of the user's
    training_key: Keys
    score_keys: dict[str, str] = {}  # by metric: the scores that it is to have
    code: dict[str, str] = {}  # the rest of its training key: a digest of each definition of the user's that it reaches
    probe: Probe | None = None
    accepted_code: dict[str, str] | None = None  # the edited code under which `--keep-stale` kept it
    restart: bool = False  # whether a finished run is trained again, since its generator is needed and is gone

    def again(self, **changes: object) -> "Proposed":
        return self.model_copy(update={"format": FORMAT, "time": time.time(), "restart": False} | changes)


class Declared(Entry):
    """A job began. The latest one says what the study is now."""

    kind: Literal["declared"] = "declared"
    study: StudySpec
    data: str  # where the pairs came from
    pairs: dict[str, dict[str, int]]  # by base, then split
    test_sets: dict[str, str]  # by base: a digest of the test pairs
    test_masks: dict[str, str] = {}  # by base, where masks are read: a digest of the pairs with their masks
    test_pair_sets: dict[str, list[str]] = {}  # by base: each test pair's set, or none if there is only one set
    seen_in_training: dict[str, int] = {}  # by base: test pairs with a copy among the training or validation pairs
    allocation: Allocation
    precision: Literal["float32", "bfloat16"]  # what `auto` stands for on this study's hardware
    versions: dict[str, str]
    arguments: list[str]  # the command line
    amended: list[Proposed] = []  # runs that stay, under other labels or with other scores to have

    def is_tested_by(self, test: "Evaluation") -> bool:
        """Whether it scored the test pairs that the study has now, grouped into the same sets."""
        return any(
            test.references in (digest, self.test_masks.get(base))
            and self.test_pair_sets.get(base, test.pair_sets) == test.pair_sets
            for base, digest in self.test_sets.items()
        )


class Evaluation(Stored):
    split: Literal["val", "test"]
    scores: Scores  # with gain
    untouched: Scores  # of the input, handed back as it is
    sets: dict[str, Scores] = {}  # each pooled set, scored apart
    gain_parts: list[str] = ["scoot", "fsim"]  # the default is what they were before they were recorded
    gains: Scores  # of each pair, by name
    faces: dict[str, list[float]] = {}  # by metric that is taken pair by pair, in the order of `gains`
    plain: Scores = {}  # of test pairs, if the weights were averaged: the scores of the last step's own weights
    shown: list[str]  # the columns of the sample strip, whose rows are input, drawing and reference
    worst: int  # how many of the last columns were picked for their low gain
    fid_network: str | None
    references: str  # a digest of the pairs, and of their masks if the generator reads them

    @model_validator(mode="after")
    def _void_blank_drawings(self) -> Self:
        """A blank drawing has no gain, and then no other score counts: FID, for one, would rate a black page."""
        for scores in (self.scores, *self.sets.values()):
            if math.isnan(scores["gain"]) and not math.isnan(self.untouched["gain"]):
                scores.update(dict.fromkeys(scores, math.nan))
        return self

    def only(self, metrics: Collection[str]) -> "Evaluation":
        """A copy without the scores on other metrics."""
        if self.scores.keys() <= set(metrics):
            return self

        def kept(scores: dict[str, Any]) -> dict[str, Any]:
            return {name: score for name, score in scores.items() if name in metrics}

        sets = {name: kept(scores) for name, scores in self.sets.items()}
        network = self.fid_network if any(metric_named(name).uses_fid_network for name in metrics) else None
        changes = {part: kept(getattr(self, part)) for part in ("scores", "untouched", "faces", "plain")}
        return self.model_copy(update=changes | {"sets": sets, "fid_network": network})

    def by_face(self, metric: str) -> Scores:
        """Empty for a metric over the set, and where an earlier release did not keep it."""
        return self.gains if metric == "gain" else dict(zip(self.gains, self.faces.get(metric, []), strict=False))

    @property
    def pair_sets(self) -> list[str]:
        """The set of each pair, with which its name begins. Empty unless several sets were pooled."""
        return [
            max((each for each in self.sets if name.startswith(f"{each}/")), key=len, default="")
            for name in (self.gains if self.sets else ())
        ]


class Reported(Entry):
    """What a run did since its last report. After a resume an epoch may be reported again, and the later one holds."""

    kind: Literal["reported"] = "reported"
    run: str
    epoch: int  # for the test set, the epoch whose weights were kept
    seconds: float
    device: str
    losses: dict[int, Scores] = {}  # by epoch
    evaluation: Evaluation | None = None
    samples: bytes | None = Field(None, exclude=True, repr=False)  # a PNG, stored beside the entry


class Ended(Entry):
    """A `stopped` run will be resumed. The budget, an interruption or a lost machine stopped it."""

    kind: Literal["ended"] = "ended"
    run: str
    status: Ending
    message: str = ""
    seconds: float = 0  # since the last report


class Chosen(Entry):
    """A search named its winner."""

    kind: Literal["chosen"] = "chosen"
    base: str
    variant: str
    run: str
    search: SearchSpec  # as it was declared then
    score: float  # the objective on validation pairs; with `confirmed`, the mean over fresh seeds
    confirmed: bool
    importance: Scores  # each searched key's share; empty if there were too few trials


class Matched(Entry):
    """These rows train exactly like another, as the search left them, and are not run."""

    kind: Literal["matched"] = "matched"
    base: str
    variants: list[str]
    like: dict[str, str] = {}  # for those of them that train like a row other than the base: that row


class Retired(Entry):
    """These no longer belong to the study as it is declared. They stay in the record, and leave its views."""

    kind: Literal["retired"] = "retired"
    runs: list[str]
    winners: list[tuple[str, str]]  # base, variant


Event = Annotated[Declared | Proposed | Reported | Ended | Chosen | Matched | Retired, Field(discriminator="kind")]
