"""What a host hands to the training loop, and gets back."""

from dataclasses import dataclass, field

from sketchlab.config.imports import Sources
from sketchlab.config.settings import Settings
from sketchlab.record.events import Ended, Reported
from sketchlab.storage import Folder
from sketchlab.training.supplies import Supplies


@dataclass(frozen=True)
class Task:
    run: str
    settings: Settings  # with a definite precision
    supplies: Supplies
    folder: Folder  # for its checkpoint and generator
    objective: str = "gain"
    test: bool = False  # whether it may open the test set
    sources: Sources = field(default_factory=dict)  # the user's code that it runs, as the study was loaded with it


@dataclass(frozen=True)
class Tick:
    """An epoch ended with nothing to record."""

    run: str
    epoch: int
    seconds: float  # since the last report


Message = Tick | Reported | Ended
