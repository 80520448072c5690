"""Compares the recorded runs with what the study asks for now. Work is reused if and only if its keys are the same."""

import ast
import hashlib
import lzma
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sketchlab.config.imports import Source, sources_of
from sketchlab.config.plugins import references
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import BASE, Search
from sketchlab.errors import UserError, counted, some
from sketchlab.inference.predictor import write_generator
from sketchlab.preflight.inputs import BaseInputs
from sketchlab.preflight.reachable import syntax_of
from sketchlab.preflight.setup import Setup
from sketchlab.preflight.trial_step import same_result
from sketchlab.record.events import BUILT_IN, Proposed, Retired
from sketchlab.record.journal import Record
from sketchlab.record.keys import changed_definitions, score_key
from sketchlab.record.migration import SCORING_FILES, TRAINING_FILES
from sketchlab.record.run_files import GENERATOR
from sketchlab.record.state import Run, State
from sketchlab.record.tensor_files import read_tensors
from sketchlab.training.evaluation import drawings_file_for

RowName = tuple[str, str]  # the names of a base and of one of its rows

SAME_STEP = "A trial step still gives the same gradients and drawings, so --keep-stale can keep them"
NO_GENERATOR = "the test pairs changed, or a metric did, and their generators were not kept"


@dataclass
class Review:
    kept: dict[str, Proposed] = field(default_factory=dict)  # by run, with the labels and score keys that it has now
    stale: dict[str, str] = field(default_factory=dict)  # runs that must be redone, each with the reason
    unwanted: list[str] = field(default_factory=list)  # runs of a row or phase that the study no longer has
    reopened: dict[RowName, str] = field(default_factory=dict)  # searches whose winner is void, by recorded name
    unscored: list[str] = field(default_factory=list)  # kept runs that finished, and need a new test score
    untestable: list[str] = field(default_factory=list)  # those of them that must be trained again for it

    def reasons(self) -> list[str]:
        whys = [*self.stale.values(), *[NO_GENERATOR] * len(self.untestable)]
        return [f"{counted(count, 'run')}: {why}" for why, count in Counter(whys).items()]


def declare(setup: Setup, record: Record, found: Review) -> None:
    """Makes this the study that the record holds, and retires what the review found."""
    if found.stale or found.unwanted or found.reopened:
        record.append(Retired(runs=[*found.stale, *found.unwanted], winners=list(found.reopened)))
    amended = [proposal for run, proposal in found.kept.items() if proposal != record.state.runs[run].proposal]
    for proposal in amended:
        if proposal.settings.keys() != record.state.runs[proposal.run].proposal.settings.keys():
            _update_generator(record, proposal)
    record.append(setup.declaration().model_copy(update={"amended": amended}))


def _update_generator(record: Record, run: Proposed) -> None:
    """A generator is rebuilt from the settings in its file, so those must name the arguments that its class has now."""
    copies = [record.folder / "best" / base for base, origin in record.best_origins().items() if origin == run.run]
    for folder in (record.run_folder(run.run), *copies):
        if folder.has(GENERATOR):
            weights, note = read_tensors(folder, GENERATOR)
            write_generator(folder, weights, note | {"settings": run.settings})


def refuse_stale_work(setup: Setup, record: Record, rerun: bool, keep_stale: bool = False) -> Review:
    """Work that would have to be redone is given up only on `rerun`."""
    found = review(setup, record, keep_stale)
    if found.reasons() and not rerun:
        lines = "".join(f"\n- {reason}" for reason in found.reasons()[:5])
        if (before := record.state.declared.data) != (now := setup.declaration().data):
            lines += f"\nIt was run on {before}, and is now given {now}."
        raise UserError(
            f"The study {setup.study.name!r} holds work that no longer fits it"
            f"{', and that --keep-stale cannot keep' if keep_stale else ''}:{lines}\n"
            "Add --rerun to redo that work, or name=NEW to start a second study beside this one. "
            "To keep the work, give a changed setting its earlier value."
        )
    return found


def refuse_forgotten_data(state: State, data: Path | str | None) -> None:
    """Even `--rerun` never trades work on real faces for work on the built-in ones."""
    if data is None and any(run.losses for run in state.active()) and state.declared.data != BUILT_IN:
        raise UserError(
            f"No --data was given, which means the built-in cartoon faces, but the study {state.study.name!r} was run "
            f"on {state.declared.data}. Add --data {shlex.quote(state.declared.data)} to go on with it, or "
            "name=NEW to start a second study on the cartoons."
        )


def review(setup: Setup, record: Record, keep_stale: bool = False) -> Review:
    found, state = Review(), record.state
    labels = _labels(setup, state)

    def compare(run: Run, searched: Keys) -> str | None:
        outcome = _reuse(setup, run, labels[run.id], searched, keep_stale)
        if isinstance(outcome, str):
            return outcome
        found.kept[run.id] = outcome
        return None

    remaining = {*setup.study.bases, *(state.runs[run].proposal.base for run in labels)}
    for run in (run for run in state.active() if run.id not in labels):
        if run.proposal.base in remaining:
            found.unwanted.append(run.id)
        else:  # its winner, checkpoints and best generator would go too
            found.stale[run.id] = f"their base {run.proposal.base!r} is left out, or renamed and changed"

    # Searches come first, since an ablation starts from its search's winner.
    invalid: dict[RowName, str] = {}
    for run in (run for run in state.active() if run.id in labels and run.proposal.phase != "ablation"):
        base, row = labels[run.id]
        search = setup.study.bases[base].search_of(row)
        if why := _outside(run.proposal.searched, search) or compare(run, run.proposal.searched):
            found.stale[run.id] = why
            invalid.setdefault((base, row), why)
    winners: dict[RowName, Run] = {}
    for recorded, chosen in state.winners.items():
        label = labels.get(chosen.run)
        if label is None or setup.spec.bases[label[0]].searches[label[1]] != chosen.search:
            invalid.setdefault(label or recorded, "the search was changed after its winner was named")
        if label is None or label in invalid:
            found.reopened[recorded] = invalid[label or recorded]
        else:
            winners[label] = state.runs[chosen.run]

    for run in (run for run in state.active() if run.id in labels and run.proposal.phase == "ablation"):
        base, row = labels[run.id]
        spec = setup.spec.bases[base]
        if winner := winners.get(tuning := (base, spec.tuned_by(row))):
            why = compare(run, winner.proposal.searched)
        elif spec.searches:
            why = invalid.get(tuning, "a search was added, and the ablation starts from its winner")
        else:
            why = compare(run, {})
        if why:
            found.stale[run.id] = why

    # A run that never reported holds no work to lose.
    for name in [name for name in found.stale if not state.runs[name].losses]:
        del found.stale[name]
        found.unwanted.append(name)
    _find_missing_scores(found, setup, record, winners.values())
    return found


def _labels(setup: Setup, state: State) -> dict[str, RowName]:
    """The row that each run belongs to now, if any. A row's runs go to the row whose training key they have."""
    groups: dict[tuple[RowName, bool], list[Run]] = defaultdict(list)
    for run in state.active():
        groups[(run.proposal.base, run.proposal.variant), run.proposal.phase == "ablation"].append(run)
    free = [((name, row), True) for name, base in setup.spec.bases.items() for row in base.rows if base.max_seeds]
    free += [((name, row), False) for name, base in setup.spec.bases.items() for row in base.searches]

    def fits(runs: list[Run], label: RowName) -> bool:
        old = runs[0].proposal
        try:
            new = setup.proposal(*label, old.phase, old.number, old.searched, old.seed_offset)
        except UserError:  # that row's model lacks a searched key
            return False
        return not _changed_settings(old, new)

    labels: dict[str, RowName] = {}
    bases: dict[str, str] = {}  # new names by old
    # Unchanged rows first, then renamed ones, then those that keep their name with other settings.
    for same_name, same_key in ((True, True), (False, True), (True, False)):
        for (old, is_ablation), runs in list(groups.items()):
            same = bases.get(old[0], old[0]), old[1]
            rows = [new for new, kind in free if kind == is_ablation and (new == same) == same_name]
            rows.sort(key=lambda new: (new[1] != old[1], new[0] != old[0]))
            if new := next((new for new in rows if not same_key or fits(runs, new)), None):
                free.remove((new, is_ablation))
                bases.setdefault(old[0], old[0] if old[0] in setup.spec.bases else new[0])
                labels |= {run.id: new for run in groups.pop((old, is_ablation))}
    return labels


def _reuse(setup: Setup, run: Run, label: RowName, searched: Keys, keep_stale: bool) -> Proposed | str:
    """The run's proposal as the study would have it now, or else the reason why the run is stale."""
    old = run.proposal
    new = setup.proposal(*label, old.phase, old.number, searched, old.seed_offset)
    inputs, settings = setup.inputs[new.base], setup.settings_of(new)
    old, new = comparable(old, new, inputs, settings)
    if why := _changed_settings(old, new):
        return why
    kept = new.model_copy(
        update=old.model_dump(include={"run", "time", "format", "code", "restart"}) | {"probe": old.probe}
    )
    if new.code in (old.code, old.accepted_code) and inputs.has_drifted(old, settings):
        return "a trial step gives other gradients or drawings, so a library or a file that the code reads has changed"
    if new.code == old.code:
        return kept
    if new.code != old.accepted_code:
        if old.probe is None:
            return "the training code changed (the release that trained them did not record which definitions)"
        why = f"the training code changed ({some(changed_definitions(old.code, new.code))})"
        probe = inputs.probe(settings)
        if not same_result(old.probe, probe):
            return f"{why}. A trial step gives other gradients or drawings"
        if probe.layers != old.probe.layers and run.lacks_work(test=False):
            return f"{why}. Their checkpoints do not fit the new layers"
        if not keep_stale:
            return f"{why}. {SAME_STEP}"
    return kept.model_copy(update={"accepted_code": new.code})


def _changed_settings(old: Proposed, new: Proposed) -> str | None:
    """A key that only one of them has is a setting that was added or removed since.

    If the user's code was edited, that is judged as a change of code. A new setting of ours must be at its default.
    """
    then, now = old.training_key, new.training_key
    if added := now.keys() - then.keys() if old.code == new.code else None:
        shared = old.settings.keys() & new.settings.keys() - {"model.preset"}
        defaults = resolve({key: old.settings[key] for key in shared}).dotted()
        then = then | {key: defaults.get(key) for key in added}
    changed = [key for key in then if key in now and then[key] != now[key]]
    if {"objective", "eval.gain"} & set(changed):  # the rest of what is said about the objective follows from that
        changed = [key for key in changed if not key.startswith("objective's")]
    phrases = [
        f"the {key} changed" if key.endswith("pairs") else f"{key} was {then[key]} and is now {now[key]}"
        for key in changed[:3]
    ]
    return "; ".join(phrases) or None


def _outside(searched: Keys, search: Search | None) -> str | None:
    """A trial stays good when a range is widened, but not when the space no longer holds it."""
    assert search is not None
    for key in searched.keys() | search.space.keys():
        if key not in search.space:
            return f"{key} is no longer searched"
        if key not in searched and not search.space[key].when:
            return f"{key} was added to the search"
        if key in searched and not search.space[key].holds(searched[key]):
            return f"their {key} is no longer in the search's space"
    return None


def _find_missing_scores(found: Review, setup: Setup, record: Record, winners: Iterable[Run]) -> None:
    declared, winner_ids = setup.declaration(), {winner.id for winner in winners}
    for name, proposal in found.kept.items():
        run, spec = record.state.runs[name], setup.spec.bases[proposal.base]
        is_result = name in winner_ids and proposal.variant == BASE and spec.is_searched_in_full
        is_tested = proposal.phase == "ablation" and proposal.number <= spec.max_seeds
        if (is_result or is_tested) and run.is_trained and not run.test_under(declared, proposal.score_keys):
            found.unscored.append(name)
            drawings = drawings_file_for(setup.inputs[proposal.base].dataset, setup.settings_of(proposal))
            if not (record.run_folder(name).has(drawings) or record.find_generator(name)):
                found.untestable.append(name)


def comparable(old: Proposed, new: Proposed, inputs: BaseInputs, settings: Settings) -> tuple[Proposed, Proposed]:
    """If the files are unchanged, the recorded run gets their definitions, and its scores keep their keys."""
    if old.score_keys == new.score_keys and not old.code.keys() & {TRAINING_FILES, SCORING_FILES}:
        return old, new
    digests = {
        TRAINING_FILES: _digest(0, *sources_of(references(settings)).values()),
        SCORING_FILES: _digest(1, *sources_of(settings.eval.own_metrics.values()).values()),
    }
    if old.code and old.code.items() <= digests.items():
        old = old.model_copy(update={"code": new.code, "probe": inputs.probe(settings)})
    earlier = {name: score_key(name, digests[SCORING_FILES], settings.dotted()) for name in settings.eval.own_metrics}
    return old, new.model_copy(update={"score_keys": new.score_keys | dict(earlier.items() & old.score_keys.items())})


@cache
def _digest(line: int, *sources: Source) -> str:
    """It began with the syntax trees of that release's own training or scoring code, which the archive holds."""
    ours = lzma.decompress(Path(__file__).with_name("format-2-code.xz").read_bytes()).splitlines()[line]
    theirs = (repr(syntax_of(ast.parse(source.text))).encode() for source in sources)
    return hashlib.sha256(b"".join([ours, *theirs])).hexdigest()[:12]
