"""A real browser; a cache of vectors apart from the user's; and a study in the field."""

import gc
import shutil
from contextlib import ExitStack

import pytest

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def pytest_collection_finish():
    """Or the collector searches every imported module again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRUTHERS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium. For one module only, as Playwright holds the thread's event loop."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium on PATH (on Debian: apt-get install chromium)")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A tab with empty storage. A script's error, or a broken security policy, fails the test."""
    context = browser.new_context()
    tab, problems = context.new_page(), []
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on(
        "console",
        lambda message: "Content Security Policy" in message.text and problems.append(message.text),
    )
    yield tab
    context.close()
    assert not problems


@pytest.fixture
def field(tmp_path):
    """Serves the text of a study file. Every call uses the same database."""
    from surveys import Site

    with ExitStack() as stack:
        yield lambda text, **options: Site.of_file(tmp_path, text, stack, **options)


@pytest.fixture(scope="module")
def quick():
    from studies import few_draws

    with few_draws():
        yield
