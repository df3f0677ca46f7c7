"""What goes wrong on a real phone: slow pictures, a lost connection, a double tap, little room."""

from io import BytesIO
from itertools import count

import pytest
from PIL import Image, ImageDraw
from surveys import PETS, QUICK_TIMERS, SIX, YEARS, fits

import druthers

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

#: The text that a sighted person can read.
READABLE = """[...document.querySelectorAll("main :not(:has(*))")]
    .filter((each) => each.checkVisibility() && !each.closest(".unseen"))
    .map((each) => each.alt ?? each.textContent).join(" ")"""


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.add_init_script(QUICK_TIMERS)
    return page


@pytest.fixture
def logos(tmp_path):
    Image.new("RGB", (300, 100), "red").save(tmp_path / "wide.png")
    Image.new("RGB", (100, 300), "blue").save(tmp_path / "tall.png")
    for colour in ("black", "white"):
        ImageDraw.Draw(logo := Image.new("RGBA", (80, 80))).ellipse((20, 20, 60, 60), colour)
        ImageDraw.Draw(logo).rectangle((64, 30, 76, 50), "green")
        logo.save(tmp_path / f"{colour}.png")
    rows = "".join(f"secret {name},{name}.png\n" for name in ("wide", "tall", "black", "white"))
    (tmp_path / "items.csv").write_text(f"item,picture\n{rows}")
    return 'kind = "best-worst"\nitems = "items.csv"\nhide_labels = true\nown_ranking = true\n'


def press(page, name="Next"):
    page.get_by_role("button", name=name).click()


def colour_at(locator, across):
    image = Image.open(BytesIO(locator.screenshot())).convert("RGB")
    return image.getpixel((int(across * image.width), image.height // 2))


def test_pictures_are_waited_for_and_shown_fairly_without_labels(phone, field, logos, tmp_path):
    site, wide = field(logos), tmp_path / "wide.png"
    whole = wide.read_bytes()
    wide.write_bytes(whole[:-40])
    phone.emulate_media(color_scheme="dark")
    phone.goto(site.url)
    expect(phone.get_by_role("status")).to_have_text("Waiting for the pictures…")
    assert phone.get_by_role("radio").count() == 0 and "secret" not in phone.evaluate(READABLE)
    assert "wide.png cannot be shown" in site.summary()["broken_pictures"][0]
    wide.write_bytes(whole)
    expect(phone.get_by_role("radio")).to_have_count(8)
    assert not site.summary()["broken_pictures"] and "secret" not in phone.evaluate(READABLE)

    def picture(name):
        return phone.get_by_role("rowheader", name=name).locator("img")

    boxes = [picture(name).bounding_box() for name in ("wide", "tall", "black")]
    assert [box["width"] / box["height"] for box in boxes] == pytest.approx([3, 1 / 3, 1], 0.01)
    areas = [box["width"] * box["height"] for box in boxes]
    assert max(areas) < 1.01 * min(areas) and min(areas) > 75**2
    assert min(colour_at(picture("black"), 0.1)) > 200 > 80 > max(colour_at(picture("white"), 0.1))
    Image.new("RGB", (300, 100), "lime").save(wide)
    phone.reload()
    assert colour_at(picture("wide"), 0.5) == (0, 255, 0)

    phone.get_by_role("radio", name="Best: secret tall").check()
    phone.get_by_role("radio", name="Worst: secret wide").check()
    wide.unlink()
    press(phone)
    expect(phone.get_by_role("listitem").locator("img")).to_have_count(3)
    assert phone.get_by_role("listitem").locator("img").first.bounding_box()["height"] > 120
    assert "secret" not in (text := phone.evaluate(READABLE)) and "other people" in text


def test_no_empty_box_can_be_answered_while_pictures_are_slow(page, field, logos):
    site, asked = field(logos.replace("best-worst", "pairs")), count()
    page.route("**/pictures/*", lambda route: next(asked) < 2 or route.continue_())  # two stall
    page.clock.install()
    page.goto(site.url)
    expect(page.get_by_role("status")).to_be_visible()
    page.clock.run_for(15_000)
    page.keyboard.press("ArrowLeft")
    assert page.get_by_role("button").count() == 0
    page.clock.run_for(8_000)
    expect(page.locator(".choice img")).to_have_count(2)
    assert site.summary()["answers"] == 0


def test_a_double_tap_answers_once_and_can_be_undone(page, field):
    site = field(f"questions = 2\n{SIX}")
    page.clock.install()
    page.goto(site.url)
    expect(page.locator(".choice")).to_have_count(2)
    first, box = page.locator(".choice").all_text_contents(), page.locator("#a").bounding_box()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.clock.run_for(320)
    expect(page.locator("#count")).to_have_text("Question 2 of 2")
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.keyboard.press("ArrowLeft")
    page.clock.resume()
    page.reload()
    press(page, "Undo")
    expect(page.locator(".choice")).to_have_text(first)
    expect(page.get_by_role("button", name="Undo")).to_be_hidden()
    assert site.summary()["answers"] == 0


@pytest.mark.parametrize("is_stored", [False, True], ids=["never arrived", "reply was lost"])
def test_an_answer_that_is_corrected_while_the_server_is_down_wins(phone, field, is_stored):
    site = field('kind = "ranking"\nitems = ["x", "y"]')
    phone.route("**/answers", lambda route: (is_stored and route.fetch(), route.abort()))
    phone.goto(site.url)
    for name in ("x", "y", "Next"):
        phone.get_by_role("button", name=name, exact=True).click()
    expect(phone.locator("#problem")).to_contain_text("not answering")
    press(phone, "x: place 1")
    phone.get_by_role("button", name="x", exact=True).click()
    expect(phone.locator("#problem")).to_be_empty()  # the first is no longer being sent
    phone.unroute_all(behavior="wait")
    press(phone)
    expect(phone.get_by_role("heading", name="Thank you")).to_be_visible()
    assert druthers.export(site.plan.db).set_index("item")["rank"].to_dict() == {"y": 1, "x": 2}


def test_a_second_tab_is_told_when_its_answer_comes_too_late(phone, field):
    site = field(f'{SIX}[panel]\nid = "pid"')
    phone.goto(f"{site.url}?pid=p1")
    expect(phone.locator(".choice")).to_have_count(2)
    site.interview(site.join(id="p1"), until=2)
    before = druthers.export(site.plan.db)
    phone.locator("#tie").click()
    expect(phone.get_by_role("alert").filter(has_text="not saved")).to_be_visible()
    assert druthers.export(site.plan.db).equals(before)


@pytest.mark.parametrize("anchor", ["dual", "direct"])
def test_a_number_ticks_and_the_anchor(phone, field, anchor):
    asked = YEARS + PETS if anchor == "dual" else ""
    site = field(f'kind = "choice"\nanchor = "{anchor}"\nitems = ["x", "y"]\n{asked}')
    phone.goto(site.url)
    if asked:
        phone.get_by_role("textbox", name="How many years?").fill("1,5")
        press(phone)
        expect(phone.locator("#unanswered")).to_contain_text("whole number from 0 to 120")
        phone.get_by_role("textbox").fill("٣٤")
        press(phone)
        for name in ("wolf", "None of these", "dog", "<b>cat</b>"):
            phone.get_by_role("checkbox", name=name).check()
        press(phone)
    phone.get_by_role("radio", name="x", exact=True).check()
    press(phone)
    if asked:
        expect(phone.locator("#unanswered")).to_contain_text("Please")
        phone.get_by_role("radiogroup", name="How many").get_by_role("radio", name="All").check()
    else:
        phone.get_by_role("checkbox", name="y").check()
    press(phone)
    expect(phone.get_by_role("heading", name="Thank you")).to_be_visible()
    last = druthers.export(site.plan.db).groupby("item").last()
    assert last["anchor"].tolist() == (["all", "all"] if asked else ["no", "yes"])
    if asked:
        assert last.filter(like="user:").iloc[0].tolist() == ["34", "yes", "yes", "no", "no"]


@pytest.mark.filterwarnings("ignore:.*English")
def test_german_words_stay_whole_or_get_a_hyphen_under_headings_that_stay(phone, field):
    word = "Kraftfahrzeughaftpflichtversicherungsschutz"
    items = f"items = {[f'{word} {number}' for number in range(16)]}"
    words = '[words]\nworst = "Am unwichtigsten"'
    phone.goto(
        field(f'language = "de"\nkind = "best-worst"\nalternatives = 16\n{items}\n{words}').url
    )
    heading, last = phone.get_by_role("columnheader").last, phone.get_by_role("rowheader").last
    last.scroll_into_view_if_needed()
    expect(heading).to_be_in_viewport(ratio=1)
    assert heading.get_by_text("unwichtigsten", exact=True).bounding_box()["height"] < 30  # a line
    drawn = last.locator(".hyphen").evaluate_all("all => all.filter((h) => h.offsetWidth).length")
    assert drawn == 1 and last.text_content().startswith(word) and fits(phone)


@pytest.mark.filterwarnings("ignore:.*English")
def test_profiles_lie_side_by_side_and_an_arabic_level_reads_from_the_right(phone, field):
    levels = 'phone = ["iPhone 15 Pro الجديد", "S24+"]\nplan = ["a", "b"]'
    phone.goto(field(f'language = "ar"\nalternatives = 4\n[attributes]\n{levels}').url)
    expect(phone.get_by_role("rowheader", name="plan")).to_have_count(4)
    assert (
        len(
            {each.bounding_box()["y"] for each in phone.get_by_role("rowheader", name="plan").all()}
        )
        == 1
    )
    for text, direction in {"iPhone": "rtl", "S24+": "ltr"}.items():
        expect(phone.locator("bdi", has_text=text).first).to_have_css("direction", direction)
