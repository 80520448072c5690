from types import SimpleNamespace

from sketchlab import progress


def test_each_segment_has_its_own_pace(monkeypatch, capsys):
    clock = iter([0, 0, 60, 120, 720])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.Progress("study") as shown:
        for done, segment in [(0, "the search"), (0.5, "the search"), (0, ""), (0.25, "")]:
            shown.update(done, segment=segment)
    assert capsys.readouterr().err.splitlines() == [
        "study: 50% of the search, 0:01:00 spent, about 0:01:00 left in it",
        "study: 0%, 0:02:00 spent",
        "study: 25%, 0:12:00 spent, about 0:30:00 left",
    ]
