"""The survey's routes, store, items and refits, served from a thread on loopback."""

import io
import json
import re
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from reference.dense_ep import Pair, expectation_propagation
from scipy.stats import norm, spearmanr
from surveys import OWNER, Site

import druthers
from druthers.cli import main
from druthers.core.answers import Pairs, Sets
from druthers.core.likelihoods import Likelihood
from druthers.survey import background, refitting, serving
from druthers.survey.guard import Rate
from druthers.survey.items import read_items
from druthers.survey.prior import Prior
from druthers.survey.refitting import Plan, Refitter
from druthers.survey.study import Study

FIXTURES = Path(__file__).with_name("fixtures")
SIX = [f"i{number}" for number in range(6)]


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:

        def make(items=SIX, questions=20, ready=True, model=None):
            listed = read_items(pd.DataFrame({"item": items}) if isinstance(items, list) else items)
            plan = Plan(
                tmp_path / "survey.db", Study(listed, questions=questions), model and model._record
            )
            return Site(plan, ready, stack)

        yield make


@pytest.mark.parametrize("ready", [False, True])
def test_each_pair_is_asked_once_and_then_nothing_is_left(site, ready):
    survey = site(ready=ready)
    person = survey.join()
    assert survey.http.get(f"{person}/ranking").status_code == 409
    asked = survey.complete(person)
    assert len(asked) == len(set(map(frozenset, asked))) == 15
    end = {"done": True, "answered": 15, "total": 15, "nothing_left": True}
    assert survey.question(person) == end
    assert survey.own_ranking(person) == SIX[::-1]


def test_a_question_stays_until_answered_and_an_answer_is_stored_once(site):
    survey = site(questions=2)
    person = survey.join()
    first = survey.question(person)
    assert survey.question(person) == first
    codes = [survey.answer(person, first["id"], said).status_code for said in ("tie", "tie", "a")]
    assert codes == [200, 200, 409]
    rows = druthers.export(survey.plan.db)
    assert rows[["a", "b", "outcome"]].to_numpy().tolist() == [[first["a"], first["b"], "tie"]]
    assert len(survey.complete(person)) == 1
    assert not survey.question(person)["nothing_left"]


def test_before_the_engine_is_ready_exposure_is_even_and_no_kernel_runs(site, monkeypatch):
    monkeypatch.setattr("druthers.ep.posterior.solve", None)
    survey = site([f"i{number:02}" for number in range(20)], questions=5, ready=False)
    people = [survey.join() for _ in range(12)]
    asked = np.array([pair for person in people for pair in survey.complete(person)])
    _, counts = np.unique(asked, return_counts=True)
    assert len(counts) == 20 and np.ptp(counts) <= 3
    assert 10 <= (asked[:, 0] < asked[:, 1]).sum() <= 50
    assert len(survey.own_ranking(people[0])) == 20


def test_questions_adapt_before_there_is_a_population(site):
    """Winners meet winners, and losers losers. By chance, about 0.4 of pairs would be alike."""
    survey = site([f"i{number}" for number in range(8)], questions=7)
    alike = []
    for _ in range(8):
        asked = survey.complete(survey.join())
        for turn in (5, 6):
            won = [max(pair) for pair in asked[:turn]]
            lost = [min(pair) for pair in asked[:turn]]
            a, b = (won.count(item) - lost.count(item) for item in asked[turn])
            alike.append(a * b > 0 or a == b)
    assert np.mean(alike) > 0.75


@pytest.mark.parametrize("outcome", [1, 0, -1])
def test_one_answer_moves_the_blank_prior_as_quadrature_says(outcome):
    prior = Prior.blank(pd.Index(SIX))
    posterior = prior.given(Pairs.of(0, [1], [4], outcome, offers_tie=True))
    mean, variance = posterior.differences(*np.array([[0], [1], [4]]))
    lead, width = np.linspace(-12, 12, 4801), prior.likelihood.thresholds[0]
    wins, loses = norm.cdf(lead - width), norm.cdf(-lead - width)
    weight = norm.pdf(lead, scale=2**0.5) * {1: wins, 0: 1 - wins - loses, -1: loses}[outcome]
    expected = np.average(lead, weights=weight)
    assert mean[0] == pytest.approx(expected, abs=2e-3)
    assert variance[0] == pytest.approx(np.average((lead - expected) ** 2, weights=weight), 2e-3)


def test_a_respondent_who_dissents_is_told_their_own_order():
    crowd = druthers.simulate(200, 5, 20, seed=1, factors=0, personal_sd=0.0).answers
    model = druthers.fit(crowd, threads=1)
    prior = Prior.learned(model._record, model.items)
    order = np.roll(np.argsort(-prior.population.mean), 1)
    pairs = Pairs.of(0, *order[np.tile(np.triu_indices(5, 1), 2)], offers_tie=True)
    assert np.argsort(-prior.given(pairs).utilities(0, np.arange(5))[0]).tolist() == order.tolist()


@pytest.mark.parametrize("method", ["hierarchical", "npca"])  # a prior of low rank, and a dense one
@pytest.mark.parametrize("groups", [[], [[2], [0, 5], [7]]], ids=["pairs", "and best-worst"])
def test_a_respondent_is_folded_in_as_dense_ep_says(method, groups):
    model = druthers.fit(druthers.simulate(20, 8, 8, seed=1).answers, method=method, threads=1)
    prior, items = Prior.learned(model._record, model.items), np.arange(8)
    pairs = Pairs.of(0, [0, 3, 4], [1, 6, 0], [1, 0, -1], offers_tie=True)
    sets = Sets(*map(np.array, ([0], [0, 4], [2, 0, 5, 7], [0, 1, 1, 2]))) if groups else None
    (width,) = prior.likelihood.thresholds
    prior = replace(prior, likelihood=Likelihood(thresholds=np.array([width])))  # in no own style
    win, tie = (width, np.inf), (-width, width)
    rows = [Pair(0, 1, *win, 0.0), Pair(3, 6, *tie, 0.0), Pair(0, 4, *win, 0.0)]
    before = prior.population.utilities(items)
    expected = expectation_propagation(*before, rows, [groups] if groups else [], 1.0)
    mean, covariance = prior.given(pairs, sets).utilities(0, items)
    np.testing.assert_allclose(mean, expected.mean, atol=2e-3)
    np.testing.assert_allclose(covariance, expected.covariance, atol=2e-3)


def test_features_carry_a_taste_to_items_that_were_not_shown(site):
    survey = site(pd.DataFrame({"item": range(10, 40), "size": range(30)}), questions=6)
    person = survey.join()
    survey.complete(person)
    rows = survey.http.get(f"{person}/ranking").json()["ranking"]
    unseen = [int(row["item"]) for row in rows if not row["seen"]]
    assert len(unseen) >= 18 and spearmanr(unseen, range(len(unseen)))[0] < -0.95


def test_bad_requests_get_a_4xx_and_change_nothing(site):
    survey = site()
    person, other = survey.join(), survey.join()
    own, theirs = survey.question(person)["id"], survey.question(other)["id"]
    before = survey.dump()

    def post(content, path=f"{person}/answers"):
        headers = {"Content-Type": "application/json"}
        return survey.http.post(path, content=content, headers=headers).status_code

    assert survey.answer(person, theirs, "a").status_code == 404
    assert survey.answer("/api/respondents/guess", own, "a").status_code == 404
    assert survey.http.get("/api/respondents/guess/question").status_code == 404
    for question in (True, str(own), 1.5, None, -1, 2**63, [own]):
        assert survey.answer(person, question, "a").status_code == 422
    for text in (
        b"",
        b"{",
        b"\xff\xfe\x00",
        b"[" * 4000,
        b'{"question": NaN, "outcome": "a"}',
        b'{"question": %d, "outcome": "\\ud800"}' % own,
        b'{"question": %d, "outcome": "a", "\\ud800": 1}' % own,
    ):
        assert post(text) in (400, 422)
    assert post(b"[]", "/api/respondents") == post(b"{", "/api/respondents") == 422
    padded = b'{"question": %d, "outcome": "a"}' % own + b" " * 5000
    assert post(padded) == post(iter([padded[:3000], padded[3000:]])) == 413

    values = st.recursive(st.none() | st.integers() | st.floats() | st.text(), st.lists)

    @settings(max_examples=20, derandomize=True, deadline=None, database=None)
    @given(values, values.filter(lambda outcome: outcome not in ("a", "b", "tie")))
    def any_other_outcome(question, outcome):
        for asked in (question, own):
            assert post(json.dumps({"question": asked, "outcome": outcome})) in (413, 422)

    any_other_outcome()
    assert survey.dump() == before


def test_the_owner_needs_the_secret(site):
    survey = site()
    token = survey.join().rpartition("/")[2]
    for path in ("closed", "delete"):
        assert survey.http.post(f"/api/owner/{path}", json={"closed": True}).status_code == 401
    for name in ("summary", "answers.csv", "interviews.csv", "invitations.csv"):
        path = f"/api/owner/{name}"
        for said in (b"", b"Bearer", b"Bearer sesam", b"Bearer \xe9", f"Bearer {token}"):
            assert survey.http.get(path, headers={"Authorization": said}).status_code == 401
        assert survey.http.get(path, headers=OWNER).status_code == 200
    for path in ("/", "/owner", "/api/owner/summary", "/missing"):
        policy = survey.http.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_a_flood_from_one_respondent_spares_the_others(site, monkeypatch):
    monkeypatch.setattr(Rate.__init__, "__defaults__", (lambda: 0.0,))
    survey = site()
    person = survey.join()
    codes = [survey.http.get(f"{person}/question").status_code for _ in range(201)]
    assert codes == [200] * 200 + [429]
    assert "id" in survey.question(survey.join())


def test_a_bucket_refills_up_to_its_burst():
    now = [0.0]
    rate = Rate(3, 2, lambda: now[0])
    for now[0], allowed in ((0, 3), (1, 2), (100, 3)):
        assert sum(rate.allows("key") for _ in range(9)) == allowed


def test_the_export_is_safe_and_fit_reads_it(site, tmp_path, capsysbinary):
    labels = ["=1+1", "@home", "a", "b", 'say "hi", twice', "007", "NA"]
    survey = site(labels, questions=21)
    person = survey.join()
    survey.complete(person, lambda a, b: "tie" if "NA" in (a, b) else "a" if a > b else "b")
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(survey.plan.db)])
    written = capsysbinary.readouterr().out
    assert written == survey.http.get("/api/owner/answers.csv", headers=OWNER).content
    cells = pd.read_csv(io.BytesIO(written), dtype=str, na_filter=False)
    assert not cells.stack().str.match("[=@]").any()
    token = person.rpartition("/")[2]
    assert token.encode() not in written and token not in "".join(survey.dump())
    (tmp_path / "answers.csv").write_bytes(written)
    model = druthers.fit(tmp_path / "answers.csv", threads=1)
    assert sorted(model.items) == sorted(labels)
    assert model.ranking()["item"][0] == max(labels)
    assert "21 answers" in str(model) and model.effects()["estimate"][0] > 0  # the tie width


def test_a_restart_with_other_items_keeps_every_answer(site):
    first = site(SIX[:3])
    finished, midway = first.join(), first.join()
    first.complete(finished)
    waiting = first.question(midway)
    before = druthers.export(first.plan.db)
    first.survey.close()

    second = site([item for item in SIX[::-1] if item != waiting["a"]])
    pd.testing.assert_frame_equal(druthers.export(second.plan.db), before)
    assert second.answer(midway, waiting["id"], "a").status_code == 404
    assert len(second.complete(finished)) == 9  # of 10 pairs, one was answered before
    assert len(second.complete(midway)) == 10
    assert sorted(row["item"] for row in second.refit()["ranking"]) == SIX


def test_another_surveys_database_is_refused(site):
    first = site(["tea", "coffee"])
    person = first.join()
    first.question(person)
    first.complete(person)
    before = first.dump()
    with pytest.raises(druthers.InputError, match=r"other items: 'coffee', 'tea'.*--db"):
        site(SIX)
    assert first.dump() == before


def test_the_first_schema_still_opens(site, tmp_path):
    shutil.copy(FIXTURES / "survey-1.db", tmp_path / "survey.db")
    expected = json.loads((FIXTURES / "survey-1.json").read_text())
    assert druthers.export(tmp_path / "survey.db").to_dict("records") == expected
    survey = site(["tea", "café", "=cocoa"])
    assert survey.question("/api/respondents/finished")["done"]
    rest = survey.complete("/api/respondents/midway")
    assert len(rest) == 2 and rest[0] == ("tea", "=cocoa")


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 9", "Upgrade"), ("application_id = 0", "not a druthers"), (None, "cannot")],
)
def test_other_files_are_refused_untouched(site, tmp_path, change, message):
    path = Path(shutil.copy(FIXTURES / "survey-1.db", tmp_path / "survey.db"))
    if change:
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {change}")
    else:
        path.write_text("item\ntea\ncoffee\n")
    before = path.read_bytes()
    for attempt in (site, lambda: druthers.export(path)):
        with pytest.raises(druthers.InputError, match=message):
            attempt()
    assert path.read_bytes() == before


def test_a_refit_finds_the_population_and_guides_the_next_person(site):
    random, truth = np.random.default_rng(0), dict(zip(SIX, np.linspace(-3, 3, 6), strict=True))
    survey = site(questions=6)
    for _ in range(8):
        survey.complete(
            survey.join(), lambda a, b: "ab"[int(truth[a] - truth[b] < random.normal())]
        )
    summary = survey.refit()
    assert (summary["people"], summary["answers"], summary["fitted_answers"]) == (8, 48, 48)
    assert spearmanr([truth[row["item"]] for row in summary["ranking"]], range(6))[0] < -0.8
    mean = survey.survey.background.knowledge.prior.population.mean
    assert spearmanr(mean, range(6))[0] > 0.8


def test_refits_start_warm_and_agree_with_a_fit_of_the_export(tmp_path, monkeypatch):
    rows = druthers.simulate(60, 12, 12, seed=2).answers[["user", "a", "b", "outcome"]]
    # Later come a person and an item that sort first, more from a known person, and a first tie.
    late = [["a", "item1", "a", "a"], ["u0", "a", "item2", "b"], ["a", "a", "item3", "tie"]]
    rows = pd.concat([rows, pd.DataFrame(late, columns=rows.columns)], ignore_index=True)
    records, fitted = [], refitting.fitted
    monkeypatch.setattr("druthers.model.start._MANY_ANSWERS", 0)

    def recorded(*arguments, start):
        records.append(fitted(*arguments, start=start))
        return records[-1]

    monkeypatch.setattr(refitting, "fitted", recorded)
    listed = read_items(pd.DataFrame({"item": ["item1", "item2"]}))
    refitter = Refitter(Plan(tmp_path / "survey.db", Study(listed)))
    for size in len(rows) - np.array([3, 1, 0]):
        known = refitter.refit(rows[:size].sort_values("user", kind="stable"))
    first, warm, tied = records
    assert warm.answers.users[: len(first.answers.users)].equals(first.answers.users)
    assert warm.answers.items[: len(first.answers.items)].equals(first.answers.items)
    cold = druthers.fit(rows, threads=1)
    assert warm.fit.passes < 0.6 * first.fit.passes and tied.answers.pairs.offers_tie.all()
    ours, theirs = pd.DataFrame(known.results).set_index("item"), cold.ranking().set_index("item")
    assert ours["answers"].to_dict() == theirs["answers"].to_dict()
    assert (ours["score"] - theirs["score"]).abs().max() < 1.5


@pytest.mark.parametrize("method", ["hierarchical", "pooled", "npca", "gpvu-jaakkola"])
def test_a_survey_carries_on_from_a_model(site, method):
    model = druthers.fit(druthers.simulate(20, 5, 8, seed=1).answers, method=method, threads=1)
    survey = site(["new", *model.items[::-1]], questions=4, model=model)
    mean = survey.survey.background.knowledge.prior.population.mean
    assert spearmanr(mean[:0:-1], model.posterior()[0])[0] == pytest.approx(1.0)
    outcomes = iter(["tie", "a", "b", "a"])
    survey.complete(survey.join(), lambda a, b: next(outcomes))
    summary = survey.refit()
    assert (summary["fitted_answers"], summary["earlier_answers"]) == (4, 160)
    assert sum(row["answers"] for row in summary["ranking"]) == 2 * 164


@pytest.mark.filterwarnings("error::druthers.DruthersWarning")
def test_update_takes_an_export_without_a_warning(site):
    model = druthers.fit(druthers.simulate(20, 5, 8, seed=1).answers, threads=1)
    survey = site(list(model.items), questions=4, model=model)
    survey.complete(survey.join())
    assert "164 answers, 21 people" in str(model.update(druthers.export(survey.plan.db)))


def test_options_that_would_do_nothing_are_named(tmp_path):
    model = druthers.fit(druthers.simulate(20, 5, 8, seed=1).answers, threads=1)
    with pytest.raises(druthers.InputError, match="no list of items"):
        druthers.serve(model, db=tmp_path / "survey.db", item_categorical=["kind"], port=0)
    with (
        pytest.warns(druthers.DruthersWarning, match="No item has a picture"),
        pytest.raises(druthers.InputError, match="no folder"),  # which keeps it from running
    ):
        druthers.serve(model, db=tmp_path / "no" / "survey.db", hide_labels=True, port=0)


def test_a_model_of_the_surveys_own_answers_does_not_count_them_twice(site, tmp_path):
    first = site(SIX[:4], questions=4)
    people = [first.join(), first.join()]
    for person in people:
        first.complete(person)
    model = druthers.fit(druthers.export(first.plan.db), threads=1)
    model.save(tmp_path / "shared.druthers", with_answers=False)
    for start in (model, druthers.load(tmp_path / "shared.druthers")):
        again = site(questions=6, model=start)
        again.complete(people[0])
        assert sum(row["answers"] for row in again.refit()["ranking"]) == 2 * 10


def test_a_failed_refit_is_reported_and_tried_again(site, monkeypatch):
    survey = site(questions=3)
    survey.complete(survey.join())
    monkeypatch.setattr(background.time, "sleep", lambda seconds: None)
    news, kept = filter(None, background.news(survey.plan)), survey.survey.background
    kept._take(next(news))
    with monkeypatch.context() as broken:
        broken.setattr("druthers.survey.refitting.fitted", lambda *_, **__: 1 / 0)
        kept._take(next(news))
    assert "division by zero" in survey.summary()["problem"]
    assert len(survey.complete(survey.join())) == 3
    kept._take(next(news))
    summary = survey.summary()
    assert (summary["problem"], summary["fitted_answers"]) == (None, 6)


def test_a_refitting_process_that_dies_is_replaced(site, monkeypatch):
    monkeypatch.setattr(background, "_REST_AFTER_FAILURE", 0.0)
    survey = site(questions=3, ready=False)
    kept, summary = survey.survey.background, survey.summary

    def wait_until(condition):
        deadline = time.monotonic() + 240  # on a fresh machine the kernels are compiled first
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    kept.start()
    survey.complete(survey.join())
    wait_until(lambda: summary()["fitted_answers"] == 3)
    dead, ranking = kept._process, summary()["ranking"]
    dead.kill()
    wait_until(lambda: "being restarted" in (summary()["problem"] or ""))
    assert summary()["adaptive"] and summary()["ranking"] == ranking
    survey.complete(survey.join())
    wait_until(lambda: summary()["fitted_answers"] == 6)
    assert summary()["problem"] is None and kept._process is not dead
    kept.stop()
    assert kept._process.poll() is not None


def test_pictures_come_only_from_the_items_folder(site, tmp_path):
    folder = tmp_path / "items"
    folder.mkdir()
    (tmp_path / "outside.png").write_bytes(b"outside")
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    Image.new("L", (1, 1)).save(folder / "one.png")
    path = folder / "items.csv"
    for name, reason in {
        "../outside.png": "outside",
        str(tmp_path / "outside.png"): "outside",
        "link.png": "outside",
        "items.csv": "type",
        "two.png": "no such file",
    }.items():
        path.write_text(f"item,picture\nx,one.png\ny,{name}\n")
        with pytest.raises(druthers.InputError, match=f"row 3: .*': .*{reason}"):
            read_items(path)
    path.write_text("item,Picture\nx,one.png\ny,\n")
    survey = site(path)
    assert survey.plan.study.items.features is None and not survey.plan.study.items.warnings
    question = survey.question(survey.join())
    address = "/" + (question["a_picture"] or question["b_picture"])
    assert survey.http.get(address).content == (folder / "one.png").read_bytes()
    for other in ("/pictures/1", "/pictures/items.csv", "/static/%2e%2e/store.py"):
        assert survey.http.get(other).status_code in (404, 422)
    (folder / "link.png").replace(folder / "one.png")
    assert survey.http.get(address).status_code == 404


@pytest.mark.parametrize(
    "text",
    [
        "item\ntea\ncafé\n",
        "\ufeffItem \r\n\r\n tea\r\ncafé",
        "Drinks\n\nitem\ntea\ncafé\n",
        "Drinks;\nprice;ITEM\n1,5;tea\n;\n2;café\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "items.csv").write_bytes(text.encode())
    assert read_items(tmp_path / "items.csv").labels.tolist() == ["tea", "café"]


def test_in_a_typed_list_each_line_is_one_item(tmp_path):
    labels = ["salt, pepper", "this; that;", '"Hamlet", again', "oil, vinegar"]
    (tmp_path / "typed.txt").write_text("\n".join(["item", *labels]))
    pd.DataFrame({"item": labels}).to_csv(tmp_path / "saved.csv", index=False)
    for name in ("typed.txt", "saved.csv"):
        assert read_items(tmp_path / name).labels.tolist() == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tea\ncoffee\nmilk\n", "Put the word item"),
        ("item\ntea\n", "two items"),
        ("item\ntea\nmilk\ntea\n", "row 4.*twice"),
        ("item,price\ntea,1\n,2\nmilk,3\n", "row 3.*empty"),
    ],
)
def test_a_bad_list_is_refused_before_anything_is_made(tmp_path, text, message):
    (tmp_path / "items.csv").write_text(text)
    with pytest.raises(druthers.InputError, match=message):
        druthers.serve(tmp_path / "items.csv", db=tmp_path / "survey.db", port=0)
    assert not (tmp_path / "survey.db").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item\nTea\nmilk\ntea\n", "letter case.*'Tea', 'tea'"),
        ("item,Photo\ntea,tea.JPG\nmilk,\n", "'Photo' are not shown"),
        ("item\ntea.png\nmilk.png\n", "'item' are not shown"),
        ("item,picture,about\nx,x.png,hot\ny,y.png,cold\nz,z.png,wet\n", "left out 'about'"),
    ],
)
def test_a_doubtful_list_gets_one_warning(tmp_path, text, message):
    for name in "xyz":
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "items.csv").write_text(text)
    (warning,) = read_items(tmp_path / "items.csv").warnings
    assert re.search(message, warning)


def test_without_the_extra_serve_says_what_to_install(monkeypatch):
    monkeypatch.setattr(serving, "find_spec", lambda name: None)
    with pytest.raises(druthers.DruthersError, match=r"pip install '\.\[survey\]'"):
        druthers.serve("items.csv")


def test_types_do_not_come_from_the_systems_registry(site, monkeypatch):
    monkeypatch.setattr("starlette.responses.guess_type", lambda name: ("text/plain", None))
    http = site(ready=False).http
    for path, kind in (
        ("static/owner.js", "javascript"),
        ("static/style.css", "css"),
        ("", "html"),
    ):
        assert http.get(f"/{path}").headers["content-type"].startswith(f"text/{kind}")
