"""`druthers serve` as a process on loopback: in a browser, killed, and under concurrent use."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pandas as pd
import pytest
from surveys import AGE, SIX, by_label

import druthers

PATIENCE = 240_000  # ms; on a fresh machine the kernels are compiled first


class Served:
    def __init__(self, folder, *options):
        command = [sys.executable, "-m", "druthers", "serve", "--port", "0", *options]
        self.process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        lines = [self.process.stdout.readline() for _ in range(6)]
        assert all(lines), self.process.stderr.read()
        self.url, self.owner_url, self.secret = (line.split()[-1] for line in lines[:3])
        self.greeting = "".join(lines)
        self.http = httpx.Client(
            base_url=f"{self.url.partition('?')[0]}api/", trust_env=False, timeout=60
        )

    def join(self, **link):
        return "respondents/" + self.http.post("respondents", json=link).json()["token"]

    def stop(self):
        """What it wrote after its first lines. The pipe ends once the refitter has gone too."""
        self.process.terminate()
        return "".join(self.process.communicate(timeout=60))


@pytest.fixture
def serve(tmp_path):
    started = []
    (tmp_path / "items.csv").write_text("item\n" + "\n".join(f"i{number}" for number in range(30)))
    yield lambda *options: started.append(Served(tmp_path, *options)) or started[-1]
    for server in started:
        server.http.close()
        if not server.process.stdout.closed:
            server.stop()


def test_a_whole_survey_in_a_browser(page, serve, tmp_path):
    from playwright.sync_api import expect

    labels = ["<b>bold</b>", "<img src=x onerror=document.title='hit'>", "=1+1", "plain &amp;"]
    (tmp_path / "dot.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><circle r="9"/></svg>'
    )
    items = pd.DataFrame({"item": labels, "picture": ["dot.svg", "", "", ""]})
    items.to_csv(tmp_path / "items.csv", index=False)
    server = serve("items.csv", "--prompt", "Which is <i>best</i>?")
    assert "4 items, 1 with a picture." in server.greeting
    requested, given = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(server.url)

    for number in range(1, 7):
        expect(page.locator("#count")).to_have_text(f"Question {number} of 6")
        a, b = page.locator(".choice").all_text_contents()
        if number == 3:
            page.reload()
            expect(page.locator(".choice")).to_have_text([a, b])
        expect(page.get_by_role("heading")).to_have_text("Which is <i>best</i>?")
        expect(page.locator("#spoken")).to_contain_text(f"{a}, or {b}?")
        assert page.locator("main b, main i").count() == 0
        assert page.locator("main img").count() == (labels[0] in (a, b))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        outcome = "tie" if {a, b} == set(labels[1:3]) else "ab"[labels.index(a) > labels.index(b)]
        if number % 2:
            page.locator("#tie").hover()  # which waits until the page takes input
            page.keyboard.press({"a": "ArrowLeft", "b": "ArrowRight", "tie": "ArrowDown"}[outcome])
        else:
            name = {"a": a, "b": b, "tie": "t decide"}[outcome]
            page.get_by_role("button", name=name).dblclick()  # which must count once
        given.append([a, b, outcome])
    expect(page.get_by_role("heading", name="Thank you")).to_be_focused()
    expect(page.locator("#ending")).to_contain_text("answers are saved")
    own = page.get_by_role("listitem").all_text_contents()
    assert (own[0], own[-1], set(own)) == (labels[0], labels[-1], set(labels))
    exported = druthers.export(tmp_path / "survey.db")
    assert exported[["a", "b", "outcome"]].to_numpy().tolist() == given

    page.goto(f"{server.url}owner#wrong")
    expect(page.get_by_role("alert").first).to_contain_text("not the secret")
    expect(page.locator("#results")).to_be_hidden()
    page.goto(server.owner_url)
    expect(page.locator("#state")).to_contain_text("rests on 6 answers", timeout=PATIENCE)
    ranked = page.get_by_role("rowheader").all_text_contents()
    assert (ranked[0], set(ranked)) == (labels[0], set(labels))
    assert page.locator("main b, main i, main img").count() == 0
    with page.expect_download() as download:
        page.get_by_role("button", name="Download answers").click()
    assert pd.read_csv(download.value.path())["outcome"].tolist() == exported["outcome"].tolist()

    assert all(url.removeprefix("blob:").startswith(server.url) for url in requested)
    assert server.secret not in page.url + "".join(requested)
    assert server.stop() == ""  # so neither the secret nor a token was logged
    assert server.process.returncode == 0
    assert [path.name for path in tmp_path.glob("survey.db*")] == ["survey.db"]


def test_a_killed_server_keeps_every_acknowledged_answer_once(serve, tmp_path):
    first = serve("items.csv", "--questions", "50")
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", first.url)
    people = [first.join() for _ in range(6)]
    acknowledged, last_sent, enough = [], {}, threading.Event()

    def respond(person):
        with suppress(httpx.TransportError):
            while not (question := first.http.get(f"{person}/question").json())["done"]:
                body = {"question": question["id"], "outcome": "ab"[question["id"] % 2]}
                row = (question["a"], question["b"], body["outcome"])
                last_sent[person] = (body, row)
                first.http.post(f"{person}/answers", json=body).raise_for_status()
                acknowledged.append((person, *row))
                if len(acknowledged) >= 60:
                    enough.set()

    with ThreadPoolExecutor(len(people)) as pool:
        results = pool.map(respond, people)
        assert enough.wait(60)
        first.process.kill()
        list(results)
    first.stop()

    def stored():
        rows = druthers.export(tmp_path / "survey.db")[["a", "b", "outcome"]]
        return sorted(rows.itertuples(index=False, name=None))

    after_kill = stored()
    for row in acknowledged:
        after_kill.remove(row[1:])
    assert len(acknowledged) < 300 and len(after_kill) <= len(people)

    # Nobody knows whether their last answer arrived, so each sends it again.
    second = serve()  # the database remembers the rest
    for person, (body, _) in last_sent.items():
        second.http.post(f"{person}/answers", json=body).raise_for_status()
    everything = {*acknowledged, *((person, *row) for person, (_, row) in last_sent.items())}
    assert stored() == sorted(row[1:] for row in everything)

    with ThreadPoolExecutor(8) as pool:  # as from several tabs at once
        replies = pool.map(second.http.get, [f"{people[0]}/question"] * 8)
        assert len({reply.json()["id"] for reply in replies}) == 1

    port = httpx.URL(second.url).port
    (tmp_path / "link.db").symlink_to("survey.db")
    for name in ("survey.db", "link.db"):
        with pytest.raises(druthers.InputError, match="Another server is using"):
            druthers.serve(db=tmp_path / name, port=port)
    with pytest.raises(druthers.InputError, match="another --port"):
        druthers.serve(tmp_path / "items.csv", db=tmp_path / "other.db", port=port)


def test_a_study_killed_as_people_finish_keeps_its_endings_and_its_quota(serve, tmp_path):
    rest = '[[quota]]\nlimit = 8\n[panel]\nid = "pid"'
    (tmp_path / "study.toml").write_text(f'kind = "ranking"\nquestions = 2\n{SIX}{AGE}{rest}')
    first, names = serve("study.toml"), [f"p{number}" for number in range(12)]
    assert first.url.endswith("/?pid=ID") and "ranking, 4 at a time" in first.greeting
    acknowledged, told = {name: [] for name in names}, {}

    def respond(server, name):
        with suppress(httpx.TransportError):
            person = server.join(id=name)
            while not (step := server.http.get(f"{person}/question").json())["done"]:
                if step["step"] == "background":
                    server.http.post(f"{person}/background", json={"name": "age", "option": "old"})
                    continue
                body = {"question": step["id"], **by_label(step)}
                server.http.post(f"{person}/answers", json=body).raise_for_status()
                acknowledged[name] += step["items"]
            assert told.setdefault(name, step["status"]) == step["status"]
            if len(told) >= 3:
                first.process.kill()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(respond, [first] * len(names), names))
    first.stop()
    assert 3 <= len(told) < len(names)
    rows = druthers.export(tmp_path / "survey.db")
    for name, shown in acknowledged.items():
        assert rows["item"][rows["panel_id"] == name].tolist()[: len(shown)] == shown

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(respond, [serve()] * len(names), names))
    people = druthers.export(tmp_path / "survey.db", interviews=True)
    assert sorted(zip(people["panel_id"], people["interview_status"], strict=True)) == sorted(
        told.items()
    )
    assert sorted(told.values()) == ["complete"] * 8 + ["quota_full"] * 4
