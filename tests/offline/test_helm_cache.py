"""Helm's output is kept between runs, and nothing that is secret can be read from the disk."""

import pytest

from scripts.testbed.manifests import secret
from tests.support.charts import helm_release, settings, use_helm, write_chart
from tests.support.review import BASE, branch_off, changes

COLOUR = settings(colour=".Values.colour")
LOGIN = settings(given='"canary" | b64enc', made="randAlphaNum 16 | b64enc").replace("ConfigMap", "Secret")


@pytest.fixture
def entries(repo, tmp_path):
    return tmp_path / "cache" / "kubectl-fluxdiff" / "releases"


def review(repo, entries, *arguments):
    return repo.diff(*BASE, *arguments, env={"XDG_CACHE_HOME": str(entries.parent.parent)})


def recolour(repo, *templates, values=None, **spec):
    write_chart(repo, COLOUR, *templates)
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "blue", **(values or {})}, **spec))
    branch_off(repo)
    repo.edit("apps/web.yaml", "blue", "red")


def test_a_second_review_renders_nothing(repo, entries, helm_3):
    def use(program):
        repo.wrap("helm", f'[ "$1" = version ] && exec "{program}" "$@"; echo "Error: it ran" >&2; exit 1')

    recolour(repo)
    use_helm(repo, helm_3)
    first = review(repo, entries)
    use(helm_3)
    assert review(repo, entries).report == first.report
    assert changes(first.entries["ConfigMap/web"]) == {"/data/colour": ("blue", "red")}
    assert "it ran" in str(review(repo, entries, "--no-cache").problems)
    use("echo")
    assert review(repo, entries).report != first.report


def test_other_values_and_another_chart_are_rendered_afresh(repo, entries):
    recolour(repo)
    review(repo, entries)
    repo.edit("apps/web.yaml", "red", "green")
    assert changes(review(repo, entries).entries["ConfigMap/web"]) == {"/data/colour": ("blue", "green")}
    write_chart(repo, settings(colour=".Values.colour | upper"), version="1.1.0")
    assert changes(review(repo, entries).entries["ConfigMap/web"]) == {"/data/colour": ("blue", "GREEN")}


@pytest.mark.parametrize(
    "spec",
    [
        {"values": {"password": "canary-1234"}},
        {"values": {"url": "postgres://me:canary-1234@db/app"}},
        {"valuesFrom": [{"kind": "Secret", "name": "values"}]},
    ],
)
def test_a_release_with_a_secret_value_is_not_kept(repo, entries, spec):
    repo.write("apps/values.yaml", secret("values", repo.namespace, {"values.yaml": "word: canary"}))
    recolour(repo, **spec)
    assert "ConfigMap/web" in review(repo, entries).entries
    assert not list(entries.glob("*"))


@pytest.mark.parametrize("template", [LOGIN, settings(password='"canary-1234"')])
def test_output_that_holds_a_secret_is_not_kept(repo, entries, template):
    recolour(repo, template.replace("name: {{ .Release.Name }}", "name: other"))
    assert "ConfigMap/web" in review(repo, entries).entries
    assert not list(entries.glob("*"))
