"""Turns the keys of an ablation into rows (settings to train) and comparisons (weighted sums of rows).

To add a kind of comparison, add its key to `study.Ablation` and a method here. Nothing else knows the kinds apart.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import prod
from typing import Any

from sketchlab.config.settings import Keys
from sketchlab.errors import UserError, suggest

BASE = "base"  # the name of the row without changes


@dataclass(frozen=True)
class Question:
    name: str
    kind: str
    row: str  # the row beside which the result is shown
    against: str
    weights: dict[str, float]  # by row
    changes: Keys  # the settings whose effect it asks about


@dataclass
class Questions:
    twins: Mapping[str, str]  # for a row with the same settings as an earlier one, that one, whose runs it shares
    rows: dict[str, Keys] = field(default_factory=lambda: {BASE: {}})  # without the twins
    comparisons: list[Question] = field(default_factory=list)
    sweeps: dict[str, list[tuple[Any, str]]] = field(default_factory=dict)  # by key: each value, with its row

    def add_variants(self, variants: Mapping[str, Keys]) -> None:
        for name, changes in variants.items():
            self._difference(name, "variant", self._row(name, changes), BASE, changes)

    def add_steps(self, steps: Mapping[str, Keys]) -> None:
        before, so_far = BASE, Keys()
        for name, changes in steps.items():
            row = self._row(name, so_far := so_far | changes)
            self._difference(name, "step", row, before, changes)
            before = row

    def add_factors(self, factors: Mapping[str, Keys]) -> None:
        """Each effect is averaged over all combinations of the other factors, so it uses every run."""
        for one, other in combinations(factors, 2):
            if shared := factors[one].keys() & factors[other].keys():
                raise UserError(
                    f"The factors {one!r} and {other!r} both set {min(shared)}, so they cannot be combined. "
                    "Make them variants, or sweep that key."
                )
        cells: dict[tuple[str, ...], str] = {(): BASE}
        for cell in (cell for count in range(len(factors)) for cell in combinations(factors, count + 1)):
            changes = {key: value for name in cell for key, value in factors[name].items()}
            cells[cell] = self._row(" + ".join(cell), changes)
        for asked in (cell for cell in cells if len(cell) in (1, 2)):
            weights: dict[str, float] = defaultdict(float)
            for cell, row in cells.items():
                weights[row] += prod(1 if name in cell else -1 for name in asked) / 2 ** (len(factors) - len(asked))
            changes = {key: value for name in asked for key, value in factors[name].items()}
            kind = "factor" if len(asked) == 1 else "interaction"
            self._ask(" × ".join(asked), kind, cells[asked], BASE, weights, changes)

    def add_sweeps(self, sweeps: Mapping[str, Sequence[Any]]) -> None:
        for key, values in sweeps.items():
            for value in values:
                name = f"{key}={value if isinstance(value, str) else json.dumps(value)}"
                self.sweeps.setdefault(key, []).append((value, row := self._row(name, {key: value})))
                if row != BASE:  # the base's own value is only a point of the curve
                    self._difference(name, "sweep", row, BASE, {key: value})

    def add_pairs(self, pairs: Sequence[tuple[str, str]]) -> None:
        known = [*self.rows, *self.twins]
        for pair in pairs:
            if unknown := [name for name in pair if name not in known]:
                raise UserError(f"ablation.compare names {unknown[0]!r}, which is no row. {suggest(unknown[0], known)}")
            row, against = (self.twins.get(name, name) for name in pair)
            self._difference(" vs ".join(pair), "pair", row, against, self.rows[against] | self.rows[row])

    def _row(self, name: str, changes: Keys) -> str:
        """Adds a row, and gives the name under which it is trained."""
        if name not in self.twins and self.rows.setdefault(name, changes) != changes:
            raise UserError(f"Two rows with different settings are called {name!r}. Rename one.")
        return self.twins.get(name, name)

    def _difference(self, name: str, kind: str, row: str, against: str, changes: Keys) -> None:
        self._ask(name, kind, row, against, {row: 1, against: -1} if row != against else {}, changes)

    def _ask(self, name: str, kind: str, row: str, against: str, weights: dict[str, float], changes: Keys) -> None:
        weights = {each: weight for each, weight in weights.items() if weight}
        question = Question(name, kind, row, against, weights, changes)
        if question not in self.comparisons:
            self.comparisons.append(question)
