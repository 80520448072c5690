"""Compares recorded work with what the study asks for now. Finished work is reused, and stale work never is."""

import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from sketchlab.analysis.search import full_size_winner
from sketchlab.config.settings import Keys
from sketchlab.config.study import Search, Study
from sketchlab.errors import UserError, counted
from sketchlab.preflight.setup import Setup
from sketchlab.record.events import BUILT_IN, Declared, Retired
from sketchlab.record.journal import Record
from sketchlab.record.state import Run, State

NO_GENERATOR = "the test pairs changed or were never scored, and their generators are gone (`keep: all` keeps them)"


@dataclass
class Review:
    stale: dict[str, str] = field(default_factory=dict)  # runs that must be redone, each with the reason
    unwanted: list[str] = field(default_factory=list)  # runs of a base or variant that the study no longer has
    reopened: dict[tuple[str, str], str] = field(default_factory=dict)  # searches whose winner no longer stands
    untestable: list[str] = field(default_factory=list)  # finished runs that need a test score, and have no generator

    def reasons(self) -> list[str]:
        whys = [*self.stale.values(), *[NO_GENERATOR] * len(self.untestable)]
        return [f"{counted(count, 'run')}: {why}" for why, count in Counter(whys).items()]


def declare(setup: Setup, record: Record, found: Review) -> None:
    """Makes this the study that the record holds, and retires what the review found."""
    if found.stale or found.unwanted or found.reopened:
        record.append(Retired(runs=[*found.stale, *found.unwanted], winners=list(found.reopened)))
    record.append(setup.declaration())


def refuse_stale_work(setup: Setup, record: Record, rerun: bool) -> Review:
    """Work that would have to be redone is given up only on `rerun`."""
    found = review(setup, record)
    if found.reasons() and not rerun:
        lines = "".join(f"\n- {reason}" for reason in found.reasons()[:5])
        if (before := record.state.declared.data) != (now := setup.declaration().data):
            lines += f"\nIt was run on {before}, and is now given {now}."
        raise UserError(
            f"The study {setup.study.name!r} holds work that no longer fits it:{lines}\n"
            "Add --rerun to redo that work, or name=NEW to start a second study beside this one."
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


def review(setup: Setup, record: Record) -> Review:
    found, state, declared = Review(), record.state, setup.declaration()
    wanted = []
    gone = state.study.bases.keys() - setup.study.bases.keys() if state.declarations else set()
    heirs = {base: _heir(state, base, setup.study) for base in gone}
    for run in state.active():
        if _is_wanted(run, setup):
            wanted.append(run)
        elif run.proposal.base in heirs and (why := _lost_with_its_base(run, heirs[run.proposal.base], setup)):
            found.stale[run.id] = why
        else:
            found.unwanted.append(run.id)

    for run in (run for run in wanted if run.proposal.phase != "ablation"):
        if why := _outside(run.proposal.searched, _search_of(run, setup)) or _changes(
            run, setup, run.proposal.searched
        ):
            found.stale[run.id] = why
            found.reopened.setdefault((run.proposal.base, run.proposal.variant), why)
    for (name, row), chosen in state.winners.items():
        base = setup.study.bases.get(name)
        search = base.search_of(row) if base and row in base.rows else None
        if search is None or search.model_dump(mode="json") != Search(**chosen.search).model_dump(mode="json"):
            found.reopened.setdefault((name, row), "the search was changed after its winner was named")
    found.reopened = {search: why for search, why in found.reopened.items() if search in state.winners}

    for run in (run for run in wanted if run.proposal.phase == "ablation"):
        base = setup.study.bases[run.proposal.base]
        tuning = run.proposal.base, base.tuned_by(run.proposal.variant)
        if not base.search:
            why = _changes(run, setup, {})
        elif tuning in state.winners:
            why = found.reopened.get(tuning) or _changes(
                run, setup, state.runs[state.winners[tuning].run].proposal.searched
            )
        else:
            why = "a search was added, and the ablation starts from its winner"
        if why:
            found.stale[run.id] = why

    kept = [*wanted, *(run for run in state.active() if heirs.get(run.proposal.base))]
    found.untestable = [run.id for run in kept if run.id not in found.stale and _is_untestable(run, declared, record)]

    # A run that never reported holds no work to lose.
    for name in [name for name in found.stale if not state.runs[name].losses]:
        del found.stale[name]
        found.unwanted.append(name)
    return found


def _heir(state: State, base: str, now: Study) -> str | None:
    """The new name under which a base stands unchanged, if its work can follow it there."""
    before = state.study.bases
    added = {name: each.model_dump(mode="json") for name, each in now.bases.items() if name not in before}
    twins = [name for name in added if added[name] == before[base].model_dump(mode="json")]
    return twins[0] if twins and _can_move(state, base) else None


def _can_move(state: State, base: str) -> bool:
    """Runs move by being retired, which deletes checkpoints, and proposed again.

    A search makes the same proposals again only if it never changed, and ran one trial at a time.
    """
    search = state.study.bases[base].search
    is_replayable = search is None or all(
        declared.allocation.concurrency == 1 and declared.study.bases[base].search == search
        for declared in state.declarations
        if base in declared.study.bases
    )
    return is_replayable and not any(run.lacks_work(test=False) for run in state.active() if run.proposal.base == base)


def _lost_with_its_base(run: Run, heir: str | None, setup: Setup) -> str | None:
    if heir is None:  # its winner, checkpoints and best generator would go too
        return f"their base {run.proposal.base!r} is left out or renamed, and would be given up"
    return _changes(run, setup, run.proposal.searched, heir)


def _is_untestable(run: Run, declared: Declared, record: Record) -> bool:
    winner = full_size_winner(record.state, run.proposal.base)
    return (
        (run.proposal.phase == "ablation" or run is winner)
        and run.status == "finished"
        and not any(declared.is_tested_by(test.evaluation) for test in run.tests)
        and record.find_generator(run.id) is None
    )


def _is_wanted(run: Run, setup: Setup) -> bool:
    base = setup.study.bases.get(run.proposal.base)
    if base is None or run.proposal.variant not in base.rows:
        return False
    if run.proposal.phase == "ablation":
        return base.seeds.max > 0
    return base.search_of(run.proposal.variant) is not None


def _search_of(run: Run, setup: Setup) -> Search:
    search = setup.study.bases[run.proposal.base].search_of(run.proposal.variant)
    assert search is not None
    return search


def _outside(searched: Keys, search: Search) -> str | None:
    """A trial stays good when a range is widened, but not when the space no longer holds it."""
    for key in searched.keys() | search.space.keys():
        if key not in search.space:
            return f"{key} is no longer searched"
        if key not in searched and not search.space[key].when:
            return f"{key} was added to the search"
        if key in searched and not search.space[key].holds(searched[key]):
            return f"their {key} is no longer in the search's space"
    return None


def _changes(run: Run, setup: Setup, searched: Keys, heir: str | None = None) -> str | None:
    proposal, then, base = run.proposal, run.proposal.identity, heir or run.proposal.base
    settings = setup.settings(base, proposal.variant, searched, proposal.seed_offset, proposal.phase)
    now = setup.identity(base, settings)
    changed = [key for key in now | then if then.get(key) != now.get(key)]
    digests = ("pairs", "code")
    phrases = [
        f"the {key} changed" if key.endswith(digests) else f"{key} was {then.get(key)} and is now {now.get(key)}"
        for key in changed[:3]
    ]
    return "; ".join(phrases) or None
