"""`diff -o markdown`: a pull request's comment."""

import re

from markdown_it import MarkdownIt

from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import Action, DiffReport, FieldChange, KustomizationReport, ObjectReport
from kubectl_fluxdiff.printers.markdown import LIMIT, MARKER, Comment, markdown
from scripts.testbed.manifests import config_map, deployment
from tests.support.charts import helm_release
from tests.support.review import BASE, branch_off

OUR_TAGS = {"h2", "h3", "p", "strong", "b", "code", "pre", "ul", "li", "details", "summary", "blockquote"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


def as_html(text):
    return MarkdownIt().enable("table").render(text)


def changed(name, before, after, action=Action.CONFIGURED, **rest):
    id = ObjectId("", "ConfigMap", "shop", name)
    return ObjectReport(id, "v1", action, before=before, after=after, changes=(FieldChange("replace", ("x",)),), **rest)


def comment(*entries, problems=()):
    return markdown(
        DiffReport((KustomizationReport(KUSTOMIZATION.id("ns", "apps"), "./apps", entries),), problems), Comment()
    )


def test_a_reviewer_reads_the_table_then_deletions_images_and_diffs(repo):
    def write(tag, *others):
        release = helm_release(repo, values={"cache": {"repository": "example.test/cache", "tag": tag}})
        repo.write("apps/all.yaml", deployment("web", "shop", image=f"example.test/app:{tag}"), release, *others)

    write("1", config_map("old", "shop"))
    branch_off(repo)
    unchanged = repo.run("diff", *BASE, "-o", "markdown")
    write("2")

    text = repo.run("diff", *BASE, "--no-helm", "-o", "markdown").stdout

    landmarks = [
        MARKER,
        "**1 deleted, 2 configured.**",
        "1 changed HelmRelease was not rendered",
        "| `flux-system/apps` | 1 | 2 |",
        "- **deleted** `ConfigMap/shop/old`",
        "| `example.test/app:1` | `example.test/app:2` |",
        "| `example.test/cache:1` | `example.test/cache:2` |",
        "<details>",
    ]
    assert sorted(landmarks, key=text.index) == landmarks
    assert (unchanged.code, unchanged.stdout) == (0, f"{MARKER}\n## Flux diff\n\n**No changes.**\n")


def test_hostile_text_stays_text_wherever_it_stands():
    attack = "`` ` </code></summary></details><img src=x> | [a](//b) @all\n\n```\n# h\r/close\n" + MARKER
    entries = [
        changed(attack, {"image": attack}, {"image": attack * 2}, action, message=attack, helm_release=attack)
        for action in Action
    ]
    entries.append(changed("labelled", None, None, chart_labels=attack, helm_release=attack))
    id = KUSTOMIZATION.id(attack, attack)
    kustomizations = (KustomizationReport(id, attack, tuple(entries)), KustomizationReport(id, "", skip_reason=attack))

    text = markdown(DiffReport(kustomizations, (Problem.error(attack, attack), Problem.warning(attack))), Comment())

    html = as_html(text)
    assert set(re.findall(r"</?(\w+)", html)) <= OUR_TAGS
    assert html.count("<details>") == html.count("</details>") == 4
    assert html.count(MARKER) == 1
    assert "@all" not in re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)
    assert not re.search(r"^/", text, re.MULTILINE), "GitLab would take the line for a command"


def test_a_large_change_fits_a_comment_and_says_what_was_cut():
    huge = changed("huge", None, {"text": "a line of text\n" * 5000}, Action.CREATED)
    bulk = [changed(f"bulk{n}", None, {"text": "ü🙂 filler\n" * 100}, Action.CREATED) for n in range(200)]
    doomed = [changed(f"doomed{n}", None, None, Action.DELETED) for n in range(2000)]

    text = comment(huge, *bulk, *doomed, problems=tuple(Problem.warning(f"{n} " * 500) for n in range(100)))

    cut = re.search(r"Cut to fit a comment: (\d+) deleted or replaced objects, \d+ warnings, (\d+) diffs", text)
    assert len(text.encode()) <= LIMIT
    assert int(cut[1]) + text.count("- **deleted**") == 2000
    assert int(cut[2]) + text.count("<details><summary><b>") == 201
    assert re.search(r"# cut: \d+ more lines", text)
    assert as_html(text).count("</details>") == text.count("<details>")


def test_errors_are_never_reported_as_no_changes():
    text = comment(problems=(Problem.error("it does not build", "apps/web.yaml", 3),))

    assert "This diff is incomplete" in text
    assert "No changes" not in text
    assert "- `apps/web.yaml:3: it does not build`" in text


def test_kustomizations_skipped_for_one_reason_share_a_line():
    skipped = tuple(KustomizationReport(KUSTOMIZATION.id("ns", f"k{n}"), "", skip_reason="not here") for n in range(8))

    text = markdown(DiffReport(skipped, ()), Comment())

    assert text.count("not here") == 1
    assert "`ns/k4` and 3 more" in text


def test_a_link_in_the_checkout_cannot_choose_the_file_that_is_overwritten(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    (repo.root / "comment.md").symlink_to(other := repo.write("../notes.txt", "kept\n"))
    result = repo.run("diff", *BASE, "--markdown-file", "comment.md")
    assert (result.code, "symbolic link" in result.stderr, other.read_text()) == (2, True, "kept\n")


def test_many_warnings_are_folded_and_what_follows_is_not():
    def html(count):
        problems = tuple(Problem.warning(f"doubt {number}") for number in range(count))
        return as_html(comment(changed("a", {"x": 1}, {"x": 2}), problems=problems))

    assert "warnings</summary>" not in html(10)
    for count in (11, 2000):
        folded = rf"{count} warnings</summary>\s*<ul>\s*<li><code>doubt 0.*?</ul>\s*</details>\s*<h3>Changes"
        assert re.search(folded, html(count), re.DOTALL)
