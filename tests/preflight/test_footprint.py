import pytest

from sketchlab.config.generators import outline
from sketchlab.config.load import load_study
from sketchlab.preflight.cost import Memory, count_fitting, weigh_heaviest
from sketchlab.preflight.setup import Setup
from sketchlab.record.events import Allocation, Declared, Ended, Proposed, Reported
from sketchlab.record.state import State


def test_the_heaviest_combination_is_weighed_and_rates_are_not():
    space = {
        "train.lr": {"log": [1e-4, 1e-2]},
        "model.width": {"choice": [4, 8, 2]},
        "train.batch": {"range": [1, 3]},
        "model.regions": {"choice": [[3, 4, 5, 6], [3]]},
        "loss.lambda": {"log": [1, 100]},
    }
    variants = {"stacked": {"model.stages": 2}, "faster": {"train.lr": 0.1}}
    study = {"name": "s", "search": {"trials": 2, "space": space}, "ablation": {"variants": variants}}
    setup, weighed = Setup(load_study(study), None, None, {}), []

    def weigh(settings):
        weighed.append(settings)
        return Memory(outline(settings).parameters * settings.train.batch, 1)

    heaviest = setup.settings("base", "stacked", {"model.width": 8, "train.batch": 3, "model.regions": [3, 4, 5, 6]})
    assert weigh(heaviest) in weigh_heaviest(setup, "base", weigh)
    assert len(weighed) == 1 + 8


def test_a_conditional_key_is_weighed_only_where_it_acts():
    space = {
        "model.deformable": {"choice": [True, False], "when": {"model.name": "panet"}},
        "model.name": {"choice": ["panet", "cagan"]},
    }
    setup = Setup(load_study({"name": "s", "search": {"trials": 2, "space": space}}), None, None, {})
    assert max(weigh_heaviest(setup, "base", lambda each: Memory(outline(each).parameters, 1))).card == 93_477_185


@pytest.mark.parametrize(("room", "count"), [(Memory(80, 100), 16), (Memory(80, 8), 2), (Memory(3, 100), 1)])
def test_both_the_card_and_the_host_limit_sharing(room, count):
    assert count_fitting([Memory(4, 1), Memory(2, 3)], room) == count


@pytest.mark.parametrize(
    ("runs", "whole_cards", "hours"), [(1, True, 1), (1, False, 0.25), (2, True, 2), (8, True, 2), (5, False, 1.25)]
)
def test_a_shared_card_is_billed_in_full_however_few_runs_it_holds(runs, whole_cards, hours):
    state = State()
    state.apply(1, Declared.model_construct(allocation=Allocation(gpus=0.25, concurrency=8, whole_cards=whole_cards)))
    for number in range(runs):
        fields = {"base": "b", "variant": "v", "phase": "search", "settings": {"train.seed": 0}}
        state.apply(2, Proposed.model_construct(run=str(number), number=number, **fields))
    for run in state.runs:
        state.apply(3, Reported(run=run, epoch=1, seconds=3600, device="a GPU"))
    for run in state.runs:
        state.apply(4, Ended(run=run, status="finished"))
    assert state.gpu_hours == pytest.approx(hours)
