"""What somebody adds to a run's output is withheld from a private run, unless they declare it public."""

import pytest

import steadygan
from dnnlib.log import warn
from tests.engine.privacy.families import private_flags
from tests.support import read_lines
from training.engine.loop import Loop
from training.engine.statistics import single

PLACES = {"terminal", "callback", "log.txt", "stats.jsonl", "report.html", ".safetensors"}


@pytest.fixture
def places_of(tmp_path, monkeypatch, capsys):
    """Trains with new statistics, lines and metadata planted, and gives a search of all that the run put out."""
    plain_summary, plain_step = Loop._summary, Loop._step

    def summary(loop, group):
        values, in_line = plain_summary(loop, group)
        planted = {"Loss/planted_statistic": single(1.0), "Public/declared_statistic": single(2.0)}
        return values | planted, [*in_line, *planted]

    def step(loop, grace):
        plain_step(loop, grace)
        loop.run.logs.say("planted_line")
        loop.run.logs.say("declared_line", public=True)
        warn("planted_warning")
        warn("declared_warning", public=True)
        print("planted_print")
        loop.stepper.health.of("planted_metadata")

    monkeypatch.setattr(Loop, "_summary", summary)
    monkeypatch.setattr(Loop, "_step", step)

    def train(**options):
        heard = []
        flags = private_flags("dpgan", tmp_path, kimg=0.008, batch=4, set={"pace.accuracy": 0}, **options)
        folder = steadygan.train(callbacks=[heard.append, lambda stats: print("from_a_callback")], **flags)
        outputs = [("terminal", "".join(capsys.readouterr()).encode()), ("callback", str(heard).encode())]
        outputs += [(p.name if p.name in PLACES else p.suffix, p.read_bytes()) for p in folder.iterdir()]
        assert [set(stats) for stats in heard] == [set(t) - {"timestamp"} for t in read_lines(folder / "stats.jsonl")]
        # The report writes a statistic's name with spaces.
        return lambda word: {place for place, text in outputs if word.encode() in text.lower().replace(b" ", b"_")}

    return train


def test_an_open_run_records_whatever_is_planted(places_of):
    found = places_of(dp_epsilon=None)
    assert found("planted") >= PLACES
    assert found("planted_line") == {"terminal", "log.txt"}
    assert found("planted_print") == {"terminal"}


def test_a_private_run_records_only_what_is_declared_public(places_of):
    pytest.importorskip("opacus")
    found = places_of()
    assert found("planted") == found("timing/") == found("resources/") == set()
    assert found("declared_statistic") == PLACES - {".safetensors"}
    assert found("declared_line") == {"terminal", "log.txt"}
    assert found("from_a_callback") == {"terminal"}
