"""A survey served from a thread on loopback, and respondents for it."""

import asyncio
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import httpx
import numpy as np
import uvicorn.server

import druthers
from druthers.survey.refitting import Plan, Refitter, at_start
from druthers.survey.server import listen, running
from druthers.survey.study_file import read_study
from druthers.survey.survey import Survey

# uvicorn naps twice for 0.1 s on its way out, and the tests stop some 150 servers.
_BRISK = {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
uvicorn.server.asyncio = SimpleNamespace(**vars(asyncio) | _BRISK)

#: For tests that are not about a page's pauses. Its patience with a picture stays as it is.
QUICK_TIMERS = """const usual = setTimeout;
    setTimeout = (work, wait) => usual(work, wait <= 1500 ? wait / 5 : wait);"""
OWNER = {"Authorization": "Bearer sesame"}
SIX = 'items = ["i0", "i1", "i2", "i3", "i4", "i5"]\n'
ATTRIBUTES = '[attributes]\nbrand = ["b0", "b1", "b2"]\nprice = ["$1", "$2", "$3"]\n'
PANEL = '[panel]\nid = "pid"\n' + "".join(
    f'{name} = "https://panel.example/{name}?pid={{id}}"\n'
    for name in ("complete", "screened_out", "quota_full")
)
AGE = """
[[background]]
name = "age"
question = "How old?"
options = ["child", "young", "old"]
screen_out = "child"
"""
YEARS = """
[[background]]
name = "years"
question = "How many years?"
kind = "number"
min = 0
max = 120
screen_out = { max = 17 }
"""
PETS = """
[[background]]
name = "pets"
question = "Which pets?"
kind = "several"
options = ["dog", "<b>cat</b>", "wolf"]
screen_out = "wolf"
"""


def by_label(question):
    """The reply of someone who likes later labels more, and buys nothing at $3."""
    shown = question.get("profiles") or question.get("items") or [question["a"], question["b"]]
    order = sorted(range(len(shown)), key=shown.__getitem__, reverse=True)
    if question.get("none"):
        return {"chosen": next((at for at in order if "$3" not in shown[at]), "none")}
    important = [at for at, own in enumerate(shown) if own in ("i4", "i5")]
    verdict = {0: "none", len(shown): "all"}.get(len(important), "some")
    return {
        "pairs": {"outcome": "a" if order[0] == 0 else "b"},
        "best-worst": {"best": order[0], "worst": order[-1]},
        "choice": {"chosen": order[0]},
        "ranking": {"order": order},
        "anchor": {"important": important},
    }[question["step"]] | ({"anchor": verdict} if question.get("anchor") else {})


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


class Site:
    """A survey with no background process: a test says when it knows more."""

    def __init__(self, plan, ready, stack, invitations=0, reword=False):
        self.plan, self.survey = plan, Survey(plan, np.random.default_rng(0), invitations, reword)
        stack.callback(self.survey.close)
        listener = stack.enter_context(listen("127.0.0.1", 0))
        self.url = url = stack.enter_context(running(self.survey, "sesame", listener)).url
        # Plain HTTP needs no certificates, which are slow to load.
        client = httpx.Client(base_url=url, trust_env=False, timeout=240, verify=False)
        self.http = stack.enter_context(client)
        self.refitter = Refitter(plan)
        if ready:
            self.survey.background.knowledge = at_start(plan)

    @classmethod
    def of_file(cls, folder, text, stack, ready=False, reword=False):
        (folder / "study.toml").write_text(text, "utf-8")
        study, invitations = read_study(folder / "study.toml")
        return cls(Plan(folder / "survey.db", study), ready, stack, invitations, reword)

    def join(self, **link):
        return "/api/respondents/" + self.http.post("/api/respondents", json=link).json()["token"]

    def question(self, person):
        return self.http.get(f"{person}/question").json()

    def answer(self, person, question, outcome):
        return self.http.post(f"{person}/answers", json={"question": question, "outcome": outcome})

    def complete(self, person, decide=lambda a, b: "a" if a > b else "b"):
        asked = []
        while not (question := self.question(person))["done"]:
            asked.append((question["a"], question["b"]))
            assert self.answer(person, question["id"], decide(*asked[-1])).status_code == 200
        return asked

    def interview(self, person, age="young", until=None):
        """Answers `by_label`, to the end or `until` so many answers. Gives the step left open."""
        while not (step := self.question(person))["done"]:
            if step["step"] == "introduction":
                path, body = "begin", {"agree": True}
            elif step["step"] == "background":
                path, body = "background", {"name": step["name"], "option": age}
            elif step["answered"] == until:
                break
            elif step["step"] == "anchor":
                path, body = "anchor", by_label(step)
            else:
                path, body = "answers", {"question": step["id"], **by_label(step)}
            self.http.post(f"{person}/{path}", json=body).raise_for_status()
        return step

    def post(self, person, path, **body):
        return self.http.post(f"{person}/{path}", json=body).status_code

    def as_owner(self, path, **body):
        method = "POST" if body else "GET"
        return self.http.request(method, f"/api/owner/{path}", json=body or None, headers=OWNER)

    def own_ranking(self, person):
        return [row["item"] for row in self.http.get(f"{person}/ranking").json()["ranking"]]

    def refit(self):
        self.survey.background.knowledge = self.refitter.refit_stored()
        return self.summary()

    def summary(self):
        return self.as_owner("summary").json()

    def interviews(self):
        return druthers.export(self.plan.db, interviews=True).set_index("panel_id")

    def dump(self):
        with closing(sqlite3.connect(self.plan.db)) as database:
            return list(database.iterdump())
