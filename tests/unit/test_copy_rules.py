"""What an ArtifactGenerator's rules make of a source, as source-watcher has it."""

import io
import tarfile

import pytest

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.flux_releases import NEWEST, rules_of
from kubectl_fluxdiff.sources.generator.generator import GeneratedArtifacts, Generator
from kubectl_fluxdiff.sources.generator.globs import DoubleStar
from kubectl_fluxdiff.sources.trees import Entry, FolderTree
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import manifest

APPS = dict.fromkeys(("apps/top.yaml", "apps/x/mid.yaml", "apps/x/y/deep.yaml"), "")


def copy(source, to="", **rest):
    return {"from": f"@repo/{source}", "to": f"@artifact/{to}", **rest}


def tarball(*names, kind=tarfile.REGTYPE):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.type = kind
            archive.addfile(member)
    return buffer.getvalue()


@pytest.fixture
def generate(tmp_path):
    def run(files, artifacts, flux=NEWEST, **spec):
        for path, content in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        spec["artifacts"] = [{"name": name, "copy": rules} for name, rules in artifacts.items()]
        spec["sources"] = [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}]
        generator = manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split", "ns", spec=spec)
        source = FolderTree(tmp_path, tmp_path)
        return GeneratedArtifacts(Generator(generator, lambda _: source, rules_of(flux)), Once())

    return run


@pytest.fixture
def assemble(generate):
    return lambda files, *rules: generate(files, {"out": list(rules)}).tree("out")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (copy("apps/**"), ["top.yaml", "x/mid.yaml", "x/y/deep.yaml"]),
        (copy("apps/**/*.yaml"), ["apps/x/mid.yaml"]),
        (copy("apps/*/**"), ["apps/x/mid.yaml", "apps/x/y/deep.yaml"]),
        (copy("apps/*.yaml", "name"), ["name/apps/top.yaml"]),
        (copy("apps/x/y/", "to"), ["to/y/deep.yaml"]),
        (copy("./*", exclude=["x"]), ["apps/top.yaml"]),
        (copy("", exclude=["x"]), ["apps/top.yaml"]),
        (copy("apps/**", exclude=["x/y/**"]), ["top.yaml", "x/mid.yaml"]),
        (copy("apps/**", exclude=["apps/x/*.yaml"]), ["top.yaml", "x/y/deep.yaml"]),
        (copy("apps/**", exclude=["{top,deep}.yaml"]), ["x/mid.yaml"]),
        (copy("apps/x/**", exclude=["apps", "y/"]), ["mid.yaml", "y/deep.yaml"]),
        (copy("apps/top.yaml", exclude=["*.yaml"]), []),
    ],
)
def test_where_files_go(assemble, rule, expected):
    assert list(assemble(APPS, rule).walk()) == expected


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ([copy("apps/*.{yaml,yml}")], "braces are plain text"),
        ([copy("./apps/*")], "matches no file"),
        ([copy("apps/*/")], "matches no file"),
        ([copy("apps/*.yaml", exclude=["top.yaml"])], "leaves out everything"),
        ([copy("apps/[")], "malformed"),
        ([copy("apps/**", exclude=["{a"])], "malformed"),
        ([copy("apps/top.yaml", "x"), copy("apps/**")], "x is a file"),
        ([copy("apps/x", "top.yaml"), copy("apps/**")], "top.yaml is a folder"),
        ([copy("apps", strategy="Extract")], "apps is not one"),
        ([copy("apps/top.yaml", strategy="Extract")], "top.yaml is not one"),
    ],
)
def test_a_rule_that_fails(assemble, rules, complaint):
    with pytest.raises(FluxdiffError, match=f"split.*{complaint}"):
        assemble(APPS, *rules)


@pytest.mark.parametrize(
    ("pattern", "left_out"),
    [
        ("deep.yaml", [[], ["x/y/deep.yaml"], ["x/y/deep.yaml"]]),
        ("x/y/**", [[], [], ["x/y/deep.yaml"]]),
        ("y/*.yaml", [["x/y/deep.yaml"], ["x/y/deep.yaml"], []]),
        ("apps/x/*.yaml", [[], [], ["x/mid.yaml"]]),
        ("apps/top.yaml", [["top.yaml"]] * 3),
    ],
)
def test_each_flux_starts_an_exclusion_elsewhere(generate, pattern, left_out):
    rules = {"out": [copy("apps/**", exclude=[pattern])]}
    trees = [generate(APPS, rules, (2, minor, 0)).tree("out") for minor in (7, 8, 9)]
    assert [sorted({"top.yaml", "x/mid.yaml", "x/y/deep.yaml"} - set(tree.walk())) for tree in trees] == left_out


def test_a_folder_whose_files_are_all_excluded_stays(assemble):
    assert assemble(APPS, copy("apps/**", exclude=["*.yaml"])).kind("x/y") is Entry.FOLDER


def test_merge_folds_every_document_of_both_files(assemble):
    files = {"a.yaml": "m: {a: 1}\n---\nm: {b: 1}\nl: [1]\n", "b.yaml": "m: {b: 2}\n---\n---\nl: [2]\n"}
    artifact = assemble(files, copy("a.yaml", "v.yaml"), copy("b.yaml", "v.yaml", strategy="Merge"))
    assert yamlio.load(artifact.read("v.yaml")) == {"m": {"a": 1, "b": 2}, "l": [2]}


def test_merge_overwrites_inside_a_copied_folder(assemble):
    files = {"a/sub/v.yaml": "a: 1\n", "b/sub/v.yaml": "b: 1\n"}
    assert assemble(files, copy("a/**"), copy("b/**", strategy="Merge")).read("sub/v.yaml") == b"b: 1\n"


def test_merge_refuses_what_is_no_mapping(assemble):
    with pytest.raises(FluxdiffError, match=r"b/v\.yaml:1: .*only YAML mappings"):
        assemble({"a/v.yaml": "a: 1\n", "b/v.yaml": "- 1\n"}, copy("a/**"), copy("b/**", strategy="Merge"))


def test_extract_finds_archives_at_any_depth_and_skips_other_files(assemble):
    files = {"p/a.tgz": tarball("a"), "p/x/y/b.TGZ": tarball("sub/b"), "p/notes.txt": ""}
    assert list(assemble(files, copy("p/**/*", "to", strategy="Extract")).walk()) == ["to/a", "to/sub/b"]


@pytest.mark.parametrize(
    ("archive", "complaint"),
    [
        (tarball("../a"), "relative paths"),
        (tarball("/a"), "relative paths"),
        (tarball("a", kind=tarfile.SYMTYPE), "a link"),
        (b"text", "not a sound"),
    ],
    ids=["parent", "absolute", "link", "text"],
)
def test_an_archive_that_flux_refuses(assemble, archive, complaint):
    with pytest.raises(FluxdiffError, match=complaint):
        assemble({"a.tgz": archive}, copy("a.tgz", strategy="Extract"))


def test_only_the_default_ignore_rules_apply_to_the_result(assemble):
    files = {"a/.sourceignore": "kept.yaml\n", "a/kept.yaml": "", "a/.sops.yaml": "", "a/logo.png": ""}
    assert list(assemble(files, copy("a/**")).walk()) == [".sourceignore", "kept.yaml"]


def test_a_failure_stops_the_artifacts_after_it_only(generate):
    made = generate(APPS, {"first": [copy("apps/top.yaml")], "broken": [copy("absent")], "last": [copy("apps")]})
    assert list(made.tree("first").walk()) == ["top.yaml"]
    with pytest.raises(FluxdiffError, match="in the artifact broken"):
        made.tree("last")


def test_an_artifact_named_as_an_alias_starts_from_that_source(generate):
    made = generate({"a/f": "text", "g": "text"}, {"repo": [copy("a/**"), copy("g")]}).tree("repo")
    assert {path: made.read(path) for path in made.walk()} == {"a/f": b"text", "f": b"text", "g": b""}


def test_captures_fill_names_in_lower_case_and_never_exclusions(generate):
    files = {"t/Shop/Shop": "", "t/Shop/team": ""}
    made = generate(files, {"{team}": [copy("t/{team}/**", exclude=["{team}"])]}, pathPattern="@repo/t/{team}")
    assert list(made.tree("shop").walk()) == ["Shop"]


@pytest.mark.parametrize(
    ("other", "source", "complaint"),
    [
        ("_shared", "t/{team}", "not a valid label value"),
        ("x_y", "t/{team}", "cannot name an artifact"),
        ("shop.", "t/{team}", "not a valid label value"),
        ("web", "t/{tema}", "does not capture"),
        ("web", "t/{a,b}", "must hold one name"),
    ],
)
def test_a_fault_in_the_path_pattern_stops_every_artifact(generate, other, source, complaint):
    made = generate({"t/a/f": "", f"t/{other}/f": ""}, {"{team}": [copy(source)]}, pathPattern="@repo/t/{team}")
    with pytest.raises(FluxdiffError, match=complaint):
        made.tree("a")


def test_two_folders_may_not_give_one_name(generate):
    made = generate({"a/x/f": "", "b/x/f": ""}, {"{app}": [copy("{env}")]}, pathPattern="@repo/{env}/{app}")
    with pytest.raises(FluxdiffError, match="two artifacts are called x"):
        made.tree("x")


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("a/**", "a", True),
        ("a/**/", "a", True),
        ("**/b", "b", True),
        ("**/t/*.md", "t/x/t/a.md", True),
        ("a/**.md", "a/x/b.md", False),
        ("{a,b/{c,d}}.md", "b/d.md", True),
        ("{1..3}", "2", False),
        ("a,b}", "a,b}", True),
        ("[!a]", "b", True),
        ("[a-]", "-", True),
        ("[a-c]", "-", False),
        ("\\{a}", "{a}", True),
        ("*", ".hidden", True),
    ],
)
def test_doublestar(pattern, path, matches):
    assert DoubleStar(pattern).matches(path) is matches
