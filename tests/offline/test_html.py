"""The HTML report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from scripts.testbed.manifests import config_map, deployment, namespace, secret, volume_claim
from tests.support.repo import Repo
from tests.support.review import BASE, branch_off

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
HOSTILE = "</script><img src=x onerror=alert(1)><!--"
MANY = 100

pytestmark = [pytest.mark.xdist_group("html"), pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("html") / "repo")

    def write(word, *others):
        many = (config_map(f"c{n:03}", "shop", {"text": f"the {word} number {n}"}) for n in range(MANY))
        repo.write("apps/all.yaml", namespace("shop"), *many, secret("login", "shop", {"a": f"canary-{word}"}), *others)

    write("old", volume_claim("data", "shop"))
    branch_off(repo)
    write("new", deployment("web", "shop", env={"TEXT": HOSTILE}))
    file = repo.folder / "report.html"
    assert repo.run("diff", *BASE, "--html-file", file).code == 1
    return file


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def page(browser, report):
    """Whatever a test does, the page must load nothing, run nothing of the checkout's, and have no error."""
    page, surprises = browser.new_page(), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda surprise: surprises.append(surprise))
    page.on("request", lambda request: request.url == report.as_uri() or surprises.append(request))
    page.goto(report.as_uri())
    yield page
    page.close()
    assert surprises == []


def test_it_opens_with_the_verdict_and_the_risks(page, report):
    expect(page.locator("#verdict")).to_contain_text(f"{MANY + 1} configured")
    expect(page.locator("#findings")).to_contain_text("data-loss PersistentVolumeClaim/shop/data")
    assert "canary" not in report.read_text()


def test_the_tree_leads_to_the_last_object_and_its_changed_word_is_marked(page):
    page.locator("#tree").get_by_text(f"ConfigMap/shop/c{MANY - 1:03}").click()

    expect(page.locator("article:focus del")).to_have_text(["old"])
    expect(page.locator("article:focus ins")).to_have_text(["new"])


def test_search_and_filters_narrow_the_objects_and_markup_stays_text(page):
    page.select_option("#action", "created")
    expect(page.locator("article")).to_have_count(1)
    expect(page.locator("article")).to_contain_text(HOSTILE)

    page.select_option("#action", "")
    page.fill("#search", "c042 number")

    expect(page.locator("#count")).to_have_text(f"1 of {MANY + 3} objects")


def test_the_keyboard_reaches_objects_layouts_themes_and_the_search(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor + getComputedStyle(document.body).color")

    light = background()
    for key in "jjksd":
        page.keyboard.press(key)

    expect(page.locator("article").first).to_be_focused()
    expect(page.locator("table.diff").first.locator("col")).to_have_count(4)
    assert background() != light
    page.keyboard.press("/")
    expect(page.locator("#search")).to_be_focused()
