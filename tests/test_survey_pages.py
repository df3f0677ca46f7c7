"""A study's pages in a real browser, on a screen 320 pixels wide."""

import sqlite3

import pandas as pd
import pytest
from surveys import AGE, ATTRIBUTES, QUICK_TIMERS, SIX, by_label, fits

import druthers

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

ITEMS = f'items = ["<b>bold</b>", "{"Unbroken" * 9}", "{"many words " * 9}end", "tea", "&amp;"]\n'
STUDIES = {
    "pairs": ITEMS,
    "best-worst": f'kind = "best-worst"\n{ITEMS}',
    "choice": f'kind = "choice"\n{ITEMS}',
    "ranking": f'kind = "ranking"\n{ITEMS}',
    "profiles": f'none = true\n{ATTRIBUTES}"<i>Terms</i>" = ["{"Unbroken" * 6}", "<b>none</b>"]',
}
#: What takes a tap: a button, or a label with the cell or the profile that it covers.
SMALLEST_TARGET = """Math.min(...[...document.querySelectorAll("#controls :is(button, input)")]
    .map((each) => (each.closest("td, .profile, .option") ?? each).getBoundingClientRect())
    .flatMap(({ width, height }) => [width, height]))"""


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 320, "height": 568})
    page.add_init_script(QUICK_TIMERS)
    return page


def open_step(site, name):
    return site.question(site.join(id=name))


def controls(step):
    """The role and spoken name of each, in order; and the places of those that give `by_label`."""
    reply, items = by_label(step), step.get("items")
    if step["step"] == "pairs":
        return "button", [step["a"], step["b"]], ["ab".index(reply["outcome"])]
    if step["step"] == "ranking":
        return "button", items, reply["order"]
    if step["step"] == "best-worst":
        names = [f"{mark}: {item}" for item in items for mark in ("Best", "Worst")]
        return "radio", names, [2 * reply["best"], 2 * reply["worst"] + 1]
    if items:
        return "radio", items, [reply["chosen"]]
    names = [
        f"Option {at}. " + "; ".join(map("{}: {}".format, step["attributes"], levels))
        for at, levels in enumerate(step["profiles"], 1)
    ]
    return "radio", [*names, "None of these"], [3 if reply["chosen"] == "none" else reply["chosen"]]


def keys_for(step):
    """From the heading to the answer sent. An arrow key moves to a radio button and checks it."""
    role, names, places = controls(step)
    if step["step"] == "pairs":
        return ["ArrowRight" if places[0] else "ArrowLeft"]
    if role == "radio":
        rows = places
        if step["step"] == "best-worst":  # Tab stays in the row, and the arrows wrap around
            best, worst = (place // 2 for place in places)
            rows = [best, (worst - best) % len(step["items"])]
        return [key for row in rows for key in ["Tab", "Space", *["ArrowDown"] * row]] + ["Enter"]
    keys, at = [], -1
    for place in [*places, len(names)]:  # the last is Next
        keys += ["Tab"] * (place - at) + ["Shift+Tab"] * (at - place) + ["Space"]
        at = place
    return keys


@pytest.mark.parametrize("kind", STUDIES)
def test_each_kind_by_touch_and_by_keyboard_across_a_reload(phone, field, kind):
    site = field(f'questions = 2\nprompt = "<b>Which?</b>"\n{STUDIES[kind]}\n[panel]\nid = "pid"')
    phone.goto(f"{site.url}?pid=browser")
    steps = []
    for number in (1, 2):
        expect(phone.locator("#spoken[aria-live]")).to_contain_text(f"Question {number} of 2")
        steps.append(step := open_step(site, "browser"))
        if number == 2:
            phone.reload()
        expect(phone.get_by_role("heading", name="<b>Which?</b>")).to_be_focused()
        expect(phone.get_by_role("progressbar", name=f"Question {number} of 2")).to_be_visible()
        role, names, places = controls(step)
        holder = {"pairs": "group", "ranking": "group", "best-worst": "table"}.get(kind)
        offered = phone.get_by_role(holder or "radiogroup", name="Which?").get_by_role(role)
        expect(offered).to_have_count(len(names))
        for at, name in enumerate(names):
            expect(offered.nth(at)).to_have_accessible_name(name)
        assert fits(phone) and phone.evaluate(SMALLEST_TARGET) >= 44
        assert phone.locator("main b, main i").count() == 0
        if number == 2:  # after a reload, which is no double tap
            for key in keys_for(step):
                phone.keyboard.press(key)
        elif kind == "pairs":
            offered.nth(places[0]).click()
        else:
            phone.get_by_role("button", name="Next").click()
            expect(phone.get_by_role("alert").filter(has_text="Please")).to_be_visible()
            for place in places:
                offered.nth(place).click()
            phone.get_by_role("button", name="Next").click()
    expect(phone.get_by_role("heading", name="Thank you")).to_be_focused()
    person = site.join(id="browser")
    for step in steps:  # which is granted only if it is the answer that was stored
        again = site.http.post(f"{person}/answers", json={"question": step["id"], **by_label(step)})
        assert again.status_code == 200


def test_a_panel_interview_in_arabic_from_the_link_to_the_redirect(phone, field, monkeypatch):
    text = f"""language = "ar"\nquestions = 1\nconsent = "موافق؟"\n{SIX}{AGE}
        [panel]\nid = "pid"\ncomplete = "http://127.0.0.1/panel?pid={{id}}"
        [words]\nagree = "نعم"\nnext = "التالي"\noffline = "</script>انتظر"
    """
    with pytest.warns(druthers.DruthersWarning, match="English"):
        site = field(text)
    phone.route("http://127.0.0.1/**", lambda route: route.fulfill(body="the panel"))
    phone.goto(site.url)
    expect(phone.locator("#ending")).to_contain_text("link is not valid")
    phone.goto(link := f"{site.url}?PID=q+Z%3D&complete=elsewhere")
    assert phone.evaluate("[document.documentElement.lang, document.dir]") == ["ar", "rtl"]
    phone.get_by_role("button", name="نعم").press("Enter")
    phone.get_by_role("radiogroup", name="How old?").get_by_role("radio", name="old").check()
    assert fits(phone)
    phone.get_by_role("button", name="التالي").click()
    expect(phone.locator(".choice")).to_have_count(2)
    phone.evaluate("localStorage.clear()")  # as on another device
    phone.goto(link)
    step = open_step(site, "q+Z=")
    expect(phone.locator(".choice")).to_have_text([step["a"], step["b"]])
    assert phone.locator("#a").bounding_box()["x"] > phone.locator("#b").bounding_box()["x"]

    def full_disk(*_):
        raise sqlite3.OperationalError("the disk is full")

    with monkeypatch.context() as broken:  # the page keeps the answer until it is stored
        broken.setattr(site.survey.store, "end", full_disk)
        phone.keyboard.press("ArrowRight")
        expect(phone.locator("#problem[role=alert]")).to_have_text("</script>انتظر")
    expect(phone).to_have_url("http://127.0.0.1/panel?pid=q%2BZ%3D")
    (row,) = druthers.export(site.plan.db).to_dict("records")
    assert (row["panel_id"], row["user:age"], row["outcome"]) == ("q+Z=", "old", "a")


@pytest.mark.filterwarnings("ignore:.*too few")
def test_the_owner_watches_closes_and_deletes(phone, field):
    quota = '[[quota]]\nlimit = 2\nwhen = { age = "old" }\n[panel]\nid = "pid"'
    site = field(f"questions = 4\n{STUDIES['profiles']}\n{AGE}{quota}")
    for name, age in {"p1": "old", "p2": "old", "p3": "old", "p4": "child"}.items():
        site.interview(site.join(id=name), age)
    site.refit()
    phone.on("dialog", lambda dialog: dialog.accept())
    phone.goto(f"{site.url}owner/")
    phone.get_by_label("secret").fill(f"{site.url}owner#sesame")
    phone.keyboard.press("Enter")
    expect(phone.get_by_role("rowheader", name="price: $2")).to_be_visible()
    expect(phone.get_by_role("definition")).to_have_text(["2", "0", "0", "1", "1", "0"])
    expect(phone.get_by_role("row", name="age: old")).to_contain_text("2 of 2: full")
    expect(phone.get_by_role("rowheader", name="<i>Terms</i>: <b>none</b>")).to_be_visible()
    assert fits(phone)

    phone.get_by_label("Their panel ID").fill("p2")
    phone.get_by_role("button", name="Delete").click()
    expect(phone.get_by_role("row", name="age: old")).to_contain_text("1 of 2")
    with phone.expect_download() as download:
        phone.get_by_role("button", name="Download interviews").click()
    assert pd.read_csv(download.value.path())["panel_id"].tolist() == ["p1", "p3", "p4"]
    phone.route(
        "**/api/owner/{closed,answers.csv}*",
        lambda route: route.fulfill(status=503, json={"detail": "Full."}),
        times=2,
    )
    for name, told in {
        "Download answers": "Nothing was downloaded.",
        "Close the": "was not closed.",
    }.items():
        with phone.expect_response("**/summary"):  # which must not wipe it out
            phone.get_by_role("button", name=name).click()
        expect(phone.get_by_role("alert").filter(has_text=f"{told} Full.")).to_be_visible()
    phone.get_by_role("button", name="Close the survey").click()
    expect(phone.get_by_role("status").first).to_have_text("The survey is closed.")
    phone.goto(f"{site.url}?pid=late")
    expect(phone.locator("#ending")).to_have_text("This survey is closed.")


def test_an_old_link_opens_and_a_deleted_persons_page_does_not_rejoin(phone, field):
    for name in ("first", "second", "third"):
        site = field(f'{SIX}[panel]\nid = "{name}"')
    phone.goto(f"{site.url}?first=p1")
    expect(phone.locator(".choice")).to_have_count(2)
    site.as_owner("delete", id="p1").raise_for_status()
    for act in (phone.locator("#a").click, phone.reload):
        act()
        expect(phone.locator("#ending")).to_have_text("Your answers have been deleted.")
        assert site.interviews().empty
    phone.get_by_role("button", name="Start again").click()
    expect(phone.locator(".choice")).to_have_count(2)
    assert site.interviews().index.tolist() == ["p1"]
