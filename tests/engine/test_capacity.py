import pytest

from sketchlab.config.study import Resources
from sketchlab.engine.capacity import Nodes, allocate
from sketchlab.errors import UserError

LAPTOP = [Nodes(1, cpus=8, gpus=0)]
CLOUD = [Nodes(1, cpus=0, gpus=0), Nodes(6, cpus=4, gpus=1, on_demand=True)]
WORKSTATION = [Nodes(1, cpus=16, gpus=1)]
SERVER = [Nodes(1, cpus=64, gpus=4)]


@pytest.mark.parametrize(
    ("nodes", "asked", "runs", "expected"),
    [
        (LAPTOP, {}, 40, (0, 1, 8)),
        (LAPTOP, {}, 2, (0, 4, 2)),
        (LAPTOP, {"workers": 2}, 40, (0, 1, 4)),
        (LAPTOP, {"concurrency": 2}, 40, (0, 4, 2)),
        (LAPTOP, {"cpus": 3}, 40, (0, 3, 2)),
        (CLOUD, {}, 40, (1, 4, 6)),
        (CLOUD, {"workers": 4, "concurrency": 8}, 40, (1, 4, 1)),
        (CLOUD, {"gpus": 0.5, "concurrency": 100}, 40, (0.5, 2, 12)),
        (CLOUD, {"gpus": 0}, 40, (0, 2, 8)),
    ],
)
def test_each_runs_share(nodes, asked, runs, expected):
    given = allocate(Resources(**asked), nodes, runs)
    assert (given.gpus, given.cpus, given.concurrency) == expected


@pytest.mark.parametrize(
    ("nodes", "asked", "runs", "fit", "expected"),
    [
        (WORKSTATION, {}, 40, 30, (0.125, 2, 8)),
        (WORKSTATION, {}, 40, 6, (0.1666, 2, 6)),
        (WORKSTATION, {}, 2, 30, (0.5, 8, 2)),
        (WORKSTATION, {}, 40, 1, (1, 8, 1)),
        (WORKSTATION, {"gpus": 1}, 40, 30, (1, 8, 1)),
        (WORKSTATION, {"cpus": 5}, 40, 30, (0.3333, 5, 3)),
        (SERVER, {}, 40, 30, (0.5, 8, 8)),  # all four cards are used
        (SERVER, {}, 3, 30, (1, 8, 3)),
        (SERVER, {"concurrency": 100}, 400, 30, (0.125, 2, 32)),
        (SERVER, {"workers": 2}, 40, 30, (1, 8, 2)),
        (SERVER, {"gpus": 0.3, "concurrency": 100}, 400, 1, (0.3, 5, 12)),  # a share cannot span two cards
        (CLOUD, {}, 40, 30, (0.25, 1, 8)),  # two machines are launched, not six
        ([Nodes(1, 8, 1, "H100"), Nodes(1, 8, 1, "T4")], {}, 40, 30, (1, 8, 2)),
        (LAPTOP, {}, 40, 30, (0, 1, 8)),
    ],
)
def test_runs_share_a_gpu_as_far_as_they_fit(nodes, asked, runs, fit, expected):
    given = allocate(Resources(**asked), nodes, runs, fit)
    assert (given.gpus, given.cpus, given.concurrency) == expected
    assert given.whole_cards == ("gpus" not in asked and 0 < given.gpus < 1)


@pytest.mark.parametrize(
    ("nodes", "asked", "message"),
    [
        (LAPTOP, {"gpus": 1}, "no GPU and cannot scale to one. Set resources.gpus=0"),
        (LAPTOP, {"workers": 9}, "room for 8"),
        (CLOUD, {"cpus": 5}, "room for 0"),
    ],
)
def test_what_could_never_start_is_refused(nodes, asked, message):
    with pytest.raises(UserError, match=message):
        allocate(Resources(**asked), nodes, 10)
