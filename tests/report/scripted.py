"""Records written entry by entry, so that a test knows every number in them."""

import io

from PIL import Image

from sketchlab.config.study import Study
from sketchlab.preflight.setup import spec_of
from sketchlab.record.events import Allocation, Chosen, Declared, Ended, Evaluation, Proposed, Reported
from sketchlab.record.journal import Record
from sketchlab.record.run_files import GENERATOR, SETTINGS
from sketchlab.storage import Folder

AWKWARD_NAMES = ["a_b & 50% <i>", "=1+1", "a|b", "$x^2$", "日本語", "[b]_c \\ ~{#}", "_$\\oops$ α--"]
UNTOUCHED = {"scoot": 0.2, "fsim": 0.6, "fid": 90.0, "gain": 1.0}
SEARCH = {"trials": 3, "space": {"train.lr": {"log": [1e-5, 1e-2]}}}
BASE_GAINS = (1.20, 1.30, 1.40)
WORSE_GAINS = (1.101, 1.2, 1.299)  # 0.1 below the base's


def scores_at(gain):
    return {"scoot": gain / 4, "fsim": gain / 2, "fid": 100 - 50 * gain, "gain": gain}


class Script:
    sets = None  # by pooled set: how far its gain lies above the whole's
    epoch_seconds = 90
    settings = None  # further ones of every run
    lower_is_better = ()  # the user's metrics for which that is so

    def __init__(self, out, name="toy", objective="gain", network="timm/tiny", budget=None, **parts):
        self.record, self.network = Record(Folder.at(out) / name), network
        self.path = self.record.folder.local
        self.declare(name, objective, budget, **parts)

    def declare(self, name="toy", objective="gain", budget=None, base="base", comparisons=None, **parts):
        bases = {base: {"settings": {"model.name": "cgan"}} | parts}
        study = spec_of(Study(name=name, objective=objective, bases=bases, budget={"gpu_hours": budget}))
        if comparisons is not None:
            study.bases[base].comparisons[:] = comparisons
        self.record.append(
            Declared(
                study=study.model_copy(update={"lower_is_better": list(self.lower_is_better)}),
                data="built-in faces",
                pairs={base: {"train": 40, "val": 8, "test": 16}},
                test_sets={base: "digest"},
                allocation=Allocation(),
                precision="float32",
                versions={"python": "3.11"},
                arguments=["sketchlab", "run", name],
            )
        )

    def run(self, phase, number, gain=None, variant="base", status="finished", searched=None, test=None, message=""):
        """A run of two epochs that scores `gain` in the first and less in the second."""
        name = f"run-{len(self.record.state.runs) + 1}"
        settings = {"train.seed": number, "train.epochs": 2, "train.precision": "float32"}
        settings |= (
            {"data.direction": "photo-to-sketch", "model.regions": [3, 4]} | (self.settings or {}) | (searched or {})
        )
        place = {"base": "base", "phase": phase, "variant": variant, "number": number, "seed_offset": number}
        objective = self.record.state.objective
        keys = {"objective": objective.name, "lower_is_better": objective.lower_is_better}
        keys["training_key"] = {"training version": 1}
        keys["score_keys"] = dict.fromkeys(scores_at(1), "version 1")
        self.record.append(Proposed(run=name, **place, searched=searched or {}, settings=settings, **keys))
        if gain is not None:
            self._report(name, 1, "val", gain, self.epoch_seconds)
            self._report(name, 2, "val", gain - 0.05, self.epoch_seconds)
        if status == "finished":
            for file in (GENERATOR, SETTINGS):
                self.record.run_folder(name).write(file, name.encode())
            if test or phase == "ablation":
                self._report(name, 1, "test", test or gain, 0)
        if status != "running":
            self.record.append(Ended(run=name, status=status, message=message))
        return name

    def seeds(self, variant, gains):
        """None stands for a run that diverged."""
        return [
            self.run("ablation", number, gain, variant, "finished" if gain else "diverged")
            for number, gain in enumerate(gains, 1)
        ]

    def choose(self, run, score, variant="base"):
        search = self.record.state.study.bases["base"].searches[variant]
        found = {"score": score, "confirmed": True, "importance": {"train.lr": 1.0}}
        self.record.append(Chosen(base="base", variant=variant, run=run, search=search, **found))

    def faces(self, gain):
        return {"anna": gain, "bo": 0.5}

    def plain(self, gain):
        return {}

    def _report(self, run, epoch, split, gain, seconds):
        evaluation = Evaluation(
            split=split,
            scores=scores_at(gain),
            sets={name: scores_at(gain + lead) for name, lead in (self.sets or {}).items()},
            untouched=UNTOUCHED,
            gains=self.faces(gain),
            plain=self.plain(gain),
            shown=["anna", "bo"],
            worst=1,
            fid_network=self.network,
            references="digest",
        )
        strip = io.BytesIO()
        Image.new("RGB", (8, 12)).save(strip, "PNG")
        found = {"losses": {epoch: {"pixel": 1 / epoch}}, "evaluation": evaluation, "samples": strip.getvalue()}
        self.record.append(Reported(run=run, epoch=epoch, seconds=seconds, device="cpu", **found))


def ablated(out, variants, objective="gain", network="timm/tiny", base=BASE_GAINS, **ablation):
    """A finished ablation. `variants` gives the gains of each, by seed."""
    changes = {name: {"train.lr": 0.1} for name in variants}
    script = Script(out, "toy", objective, network, ablation={"variants": changes, "seeds": len(base)} | ablation)
    for name, gains in ({"base": base} | variants).items():
        script.seeds(name, gains)
    return script


def searched(out, **parts):
    """A finished search, whose second trial wins at the upper edge of the range."""
    script = Script(out, search=SEARCH | {"confirm": {"top": 2, "seeds": 1}}, **parts)
    script.run("search", 1, 1.1, searched={"train.lr": 1e-4})
    winner = script.run("search", 2, 1.5, searched={"train.lr": 0.0091234567}, test=1.44)
    script.run("search", 3, status="diverged", searched={"train.lr": 0.01}, message="a loss was not finite")
    script.run("confirm", 1, 1.0, searched={"train.lr": 1e-4})
    script.run("confirm", 2, 1.35, searched={"train.lr": 0.0091234567})
    script.choose(winner, 1.35)
    return script
