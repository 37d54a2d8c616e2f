"""What makes a change easier to read: predecessors, hidden fields, context, and a comment's limits."""

import pytest

from scripts.testbed.manifests import config_map, deployment, overlay, secret
from tests.support.charts import helm_release
from tests.support.review import BASE, branch_off

LINES = "".join(f"option{number} = {number}\n" for number in range(40))


def changed_lines(result):
    return [line for line in result.stdout.splitlines() if line[:1] in "+-" and line[:3] not in ("+++", "---") and line]


@pytest.mark.parametrize("generator", ["configMapGenerator", "secretGenerator"])
def test_a_generated_object_is_shown_beside_its_predecessor(repo, generator):
    repo.write("apps/app.conf", LINES)
    repo.write(
        "apps/kustomization.yaml", overlay(namespace="shop", **{generator: [{"name": "a", "files": ["app.conf"]}]})
    )
    branch_off(repo)
    repo.edit("apps/app.conf", "option7 = 7", "option7 = canary")

    result = repo.run("diff", *BASE)

    assert sorted(repo.diff(*BASE).actions.values()) == ["created", "deleted"]
    assert len(changed_lines(result)) == 4, result
    assert result.shows("canary") is (generator == "configMapGenerator")


def test_a_renamed_object_is_too_but_not_an_unrelated_one(repo):
    repo.write("apps/all.yaml", config_map("old", "shop", {"a": LINES}), secret("one", "shop", {"a": "b"}))
    branch_off(repo)
    repo.write("apps/all.yaml", config_map("new", "shop", {"a": LINES}), secret("two", "shop", {"c": "d"}))

    assert {
        name: "predecessor" in entry for name, entry in repo.diff(*BASE).entries.items() if "created" in entry["action"]
    } == {
        "ConfigMap/new": True,
        "Secret/two": False,
    }
    assert "option20" not in repo.run("diff", *BASE).stdout


@pytest.fixture
def changed(repo):
    def write(stamp, image):
        notes = {"stamp": stamp}
        web = deployment("web", "shop", image=image, annotations=notes)
        repo.write("apps/all.yaml", web, config_map("settings", "shop", {"text": LINES}, annotations=notes))

    write("monday", "example.test/app:1.0")
    branch_off(repo)
    write("tuesday", "example.test/app:1.1")
    return repo


@pytest.mark.parametrize(
    ("rule", "shown"),
    [("*:/metadata/annotations/stamp", "app:1.1"), ("Deployment:/spec/template/spec/containers/*/image", "tuesday")],
)
def test_hide_takes_a_star_for_the_kind_and_in_the_pointer(changed, rule, shown):
    added = "\n".join(changed_lines(changed.run("diff", *BASE, "--hide", rule)))
    assert [word for word in ("app:1.1", "tuesday") if word in added] == [shown]


def test_the_lines_of_context_can_be_chosen(changed):
    changed.edit("apps/all.yaml", "option20 = 20", "option20 = 0")
    assert ["option12" in changed.run("diff", *BASE, *flags).stdout for flags in ([], ["-U", "8"])] == [False, True]


def test_the_summary_counts_errors_and_a_comment_says_when_there_is_no_risk(repo):
    repo.write("apps/a.yaml", config_map("a", "default"))
    branch_off(repo)
    repo.edit("apps/a.yaml", "blue", "red")
    assert "No risk was found" in repo.run("diff", *BASE, "-o", "markdown").stdout

    repo.write("apps/b.yaml", deployment("b", "default", replicas="two"))

    assert "; 1 error;" in repo.run("diff", *BASE).stdout.splitlines()[-1]
    assert "No risk was found" not in repo.run("diff", *BASE, "-o", "markdown").stdout


def test_a_comment_takes_a_limit_does_without_html_and_links_to_the_whole_report(changed):
    changed.write("apps/many.yaml", *(config_map(f"c{n}", "shop", {f"k{n}": LINES}) for n in range(30)))
    flags = ("--markdown-limit", "4000", "--markdown-plain", "--report-url", "https://ci.example.test/a_(1)?b=<c>")

    comment = changed.run("diff", *BASE, "-o", "markdown", *flags).stdout

    assert len(comment.encode()) <= 4000 and "<details" not in comment and "<c>" not in comment
    assert "https://ci.example.test/a_" in comment and "```diff" in comment


def test_a_comment_vouches_only_for_what_was_judged(repo):
    repo.write("apps/a.yaml", helm_release(repo, source=("HelmRepository", "by-hand"), values={"colour": "blue"}))
    branch_off(repo)
    repo.edit("apps/a.yaml", "blue", "red")

    assert "No risk was found in what was judged." in repo.run("diff", *BASE, "-o", "markdown").stdout
