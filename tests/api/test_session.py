"""`harness.Session`, as a script uses it."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from unittest import mock

import pytest
import saved_logs
from fake_target import with_knobs
from toy import REPOSITORY, SETTINGS, python_kernel

import harness
from harness.cli import main
from harness.targets import held

TUNABLE = python_kernel("time.sleep(WAIT_MS / 1000)\nreturn 2 * x + y", "WAIT_MS = 6  # tune: 0, 3, 6")


@pytest.fixture
def session(toy):
    with mock.patch.dict(os.environ, toy.env), harness.Session(toy.root, target="cpu", jobs=1) as session:
        yield session


@pytest.mark.slow
def test_the_manuals_example_runs(toy, monkeypatch):
    monkeypatch.chdir(toy.root)
    example = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/reference.md").read_text(), re.DOTALL)[0]
    with mock.patch.dict(os.environ, toy.env):
        exec(example, scope := {"source_text": TUNABLE})
    best = scope["best"]
    assert (best.variant, best.config) == ("wider", {"WAIT_MS": 0}) and 0 < best.latency_us < 3000


@pytest.mark.slow
def test_the_target_stays_open_and_sees_new_variants_and_an_edited_problem(toy, session):
    with mock.patch.object(held, "open_target", wraps=held.open_target) as opening:
        assert session.check(session.add("first", python_kernel()), "S1").passed
        toy.add("by_hand", python_kernel("return x"))
        assert [case.status for case in session.check("by_hand", ["S1"]).cases] == ["wrong"]
        assert opening.call_count == 1
        reference = toy.problem / "reference.py"
        reference.write_text(reference.read_text().replace("2 * data[0] + data[1]", "data[0]"))
        assert session.check("by_hand", "S1").passed and opening.call_count == 2


def test_results_have_the_fields_of_the_json(toy, fake, session):
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: H100\ndispatch: {n: 'len(data[0])'}\n")
    toy.add("a", with_knobs(A="1..3"))
    toy.add("b", with_knobs("B = 1"))
    first, second = session.tune("a", "S1"), session.tune(["a", "b"], "all", trials=1)
    assert first.run != second.run and list(second.shapes) == ["S1", "S2"]
    out = str(toy.folder / "out.py")
    for result, words in (
        (session.list(), ["list", "--target", "cpu"]),
        (session.history(), ["history"]),
        (session.history("a"), ["history", "a"]),
        (session.compare("a", "b", diff=True), ["compare", "a", "b", "--diff"]),
        (session.assemble("H100", out), ["assemble", "--gpu", "H100", "--output", out]),
        (session.submit("a", dry_run=True), ["submit", "a", "--dry-run"]),
    ):
        printed = toy.run(*words, "--json").json
        assert result.to_json() == printed and all(hasattr(result, key) for key in printed)


def test_adding_loses_nothing(toy, session):
    path = session.add("mine", python_kernel()).path
    assert session.add("mine", python_kernel()).path == path
    for name, text, replace, cause in (
        ("mine", python_kernel("return x"), False, "already exists"),
        ("mine", "def custom_kernel(:", True, "mine.py:1"),
        ("helper", "x = 1", False, "custom_kernel"),
        ("../outside", python_kernel(), False, "cannot name"),
    ):
        with pytest.raises(harness.UserError, match=cause):
            session.add(name, text, replace=replace)
    assert list(toy.variants.iterdir()) == [path] and path.read_text() == python_kernel()


def test_a_ranked_submission_needs_consent(toy, kernelbot, session):
    variant = session.add("mine", python_kernel())
    with pytest.raises(harness.UserError, match="yes=True"):
        session.submit(variant, "leaderboard", "H100")
    assert kernelbot.posts == 0
    assert session.submit(variant, "leaderboard", "H100", yes=True).rank == 1


def test_an_interruption_stops_the_script_and_keeps_the_trials(toy, fake, session):
    def outcome(job):
        if job.candidate.config["A"] == 3:
            raise KeyboardInterrupt
        return 10.0

    fake.outcome = outcome
    with pytest.raises(KeyboardInterrupt) as caught:
        session.tune(session.add("a", with_knobs(A="1..3")), "S1", sampler="grid")
    assert caught.value.result.shapes["S1"].trials == len(toy.rows()) == 2


def test_a_session_imports_neither_torch_nor_what_it_does_not_use(toy):
    script = "import harness, sys; harness.Session(sys.argv[1]).list(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, toy.root], cwd=REPOSITORY, text=True)
    assert not {"torch", "optuna", "httpx", "plotly"} & set(loaded.split())


def test_a_suggested_command_works_as_printed(toy, fake):
    toy.add("v1", python_kernel())
    suggested = re.search(r"`harness (.*)`", toy.run("new", "next", "--base", "v1").out)[1]
    assert main(shlex.split(suggested)) == 0 and set(toy.rows().variant) == {"v002_next"}


@pytest.mark.parametrize(
    "call",
    [
        lambda session: session.submit("mine", "leaderboard", "H100", yes="no"),
        lambda session: session.tune(time="20s"),
        lambda session: session.tune(trials=-1),
        lambda session: session.tune(shapes=["S1", 2]),
        lambda session: session.check("mine", config="TILE=1"),
        lambda session: session.history(since="3d"),
        lambda session: session.import_("a.py", 5),
        lambda session: harness.Session(timeout=-1),
    ],
)
def test_a_bad_argument_is_named_before_anything_runs(toy, kernelbot, session, call):
    toy.add("mine", python_kernel())
    with pytest.raises(harness.UserError, match=r"`\w+` must be"):
        call(session)
    assert not kernelbot.requests and not (toy.root / "results").exists()


def as_attributes(record, document):
    """The document again, read from the record's attributes."""
    if isinstance(document, dict):
        read = record.__getitem__ if isinstance(record, Mapping) else partial(getattr, record)
        return {key: as_attributes(read(key), part) for key, part in document.items()}
    if isinstance(document, list):
        return [as_attributes(*pair) for pair in zip(record, document, strict=True)]
    return str(record) if isinstance(document, str) else record


@pytest.mark.parametrize(
    ("call", "keys"),
    [
        (lambda session, folder: session.history(), "holders base_inferred lines_added generation others"),
        (lambda session, folder: session.history("wide"), "ranking_by technique today count"),
        (
            lambda session, folder: session.assemble("H100", folder / "out.py", verify=False),
            "version evidence",
        ),
        (lambda session, folder: session.import_(folder / "log.txt", gpu="H100"), "rows_added run rows"),
    ],
    ids=["history", "history of a variant", "assemble", "import"],
)
def test_a_record_has_shows_and_compares_the_keys_of_its_json(toy, fake, session, call, keys):
    toy.add("plain", with_knobs(A="1, 2"))
    toy.add("wide", with_knobs("# Base: plain", A="1, 2", B="1, 2"))
    fake.outcome = lambda job: "crash" if job.candidate.config.get("B") == 2 else 10.0
    session.tune(sampler="grid")
    (toy.folder / "log.txt").write_text(saved_logs.rows())
    call(session, toy.folder)  # an import is news only once
    record = call(session, toy.folder)
    assert as_attributes(record, record.to_json()) == record.to_json()
    assert set(keys.split()) <= set(re.findall(r"(\w+)=", repr(record)))
    assert record == call(session, toy.folder) != session.history("plain")
