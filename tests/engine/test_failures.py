from sketchlab.engine.failures import CrashCounter
from sketchlab.record.events import Proposed
from sketchlab.record.state import Run


class Cluster:
    def __init__(self):
        self.run, self.dead, self.now = Run(Proposed.model_construct(run="a")), {"long gone"}, 0
        self.counter = CrashCounter(lambda: self.dead, lambda: self.now)

    def lose(self, node, after=0):
        self.now += after
        self.dead.add(node)
        self.counter.note_lost_nodes()

    def crash(self, *nodes, epoch=3, after=0):
        """Whether the run has now failed."""
        self.now += after
        self.run.losses[epoch] = {}
        self.counter.add(self.run, nodes)
        return self.counter.exceeded(self.run)


def test_a_run_that_keeps_crashing_at_one_place_fails():
    cluster = Cluster()
    assert [cluster.crash("home") for _ in range(3)] == [False, False, True]


def test_one_that_gets_further_does_not():
    cluster = Cluster()
    assert not any(cluster.crash("home", epoch=epoch // 2) for epoch in range(20))


def test_lost_nodes_never_count_even_when_ray_notices_them_late():
    cluster = Cluster()
    for node in range(20):
        assert not cluster.crash("steady", f"spot {node}", after=600)
        cluster.lose(f"spot {node}", after=60)


def test_the_loss_of_other_nodes_excuses_nothing():
    cluster, failed = Cluster(), []
    for node in range(3):
        cluster.lose(f"spot {node}")
        failed.append(cluster.crash("home"))
    assert failed == [False, False, True]


def test_nor_does_the_loss_of_its_own_node_much_later():
    cluster, failed = Cluster(), []
    for node in range(3):
        failed.append(cluster.crash(f"spot {node}"))
        cluster.lose(f"spot {node}", after=600)
    assert failed == [False, False, True]


def test_a_crash_on_an_unknown_node_is_excused_only_by_a_loss_at_that_time():
    cluster = Cluster()
    for node in range(5):
        cluster.lose(f"spot {node}", after=600)
        assert not cluster.crash()
    assert [cluster.crash(after=600) for _ in range(3)] == [False, False, True]
