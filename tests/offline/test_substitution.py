"""The expression grammar and scalar types, against the real flux."""

import json
import random
import subprocess

import pytest

from kubectl_fluxdiff.gocompat import envsubst, yamlio
from scripts.testbed import manifests
from tests.support.result import load_documents

VARIABLES = {"V": "hello", "C": "HELLO", "P": "a/b/c.tar.gz", "E": "", "N": "-2", "W": "größe", "G": "*l"}
LITERALS = [
    "l",
    "h",
    "o",
    "/",
    "*",
    "?",
    ".*",
    "*/",
    "[gh]",
    "[^a]",
    "[a-h]",
    "\\/",
    "\\\\",
    "$$",
    "1",
    "3",
    "9",
    "x y",
    ":",
    "[",
]
OPERATORS = [
    "",
    "^",
    "^^",
    ",",
    ",,",
    ",^",
    ":",
    ":=",
    ":-",
    ":+",
    ":?",
    "=",
    "#",
    "##",
    "%",
    "%%",
    "/",
    "//",
    "/#",
    "/%",
]


def expand(text):
    parts = envsubst.parse(text)
    return "".join(p if isinstance(p, str) else p.evaluate(lambda name: VARIABLES.get(name, "")) for p in parts)


def attempt(text):
    try:
        return expand(text)
    except envsubst.SubstitutionError:
        return None


def flux_envsubst(repo, text):
    done = subprocess.run(["flux", "envsubst"], input=text.encode(), capture_output=True, env=repo.env | VARIABLES)
    return None if done.returncode else done.stdout.decode(errors="surrogateescape")


def expression(rng, depth=0):
    def argument():
        return expression(rng, depth + 1) if depth < 2 and rng.random() < 0.2 else rng.choice(LITERALS)

    name, operator = rng.choice([*VARIABLES, "U"]), rng.choice(OPERATORS)
    if rng.random() < 0.05:
        return f"${{#{name}}}"
    if operator.startswith("/"):
        return f"${{{name}{operator}{argument()}/{rng.choice(['', argument()])}}}"
    if operator == ":":
        return f"${{{name}:{argument()}{rng.choice(['', ':' + argument()])}}}"
    arguments = 0 if operator[:1] in ("", "^", ",") else rng.choice([1, 1, 1, 2])
    return f"${{{name}{operator}{''.join(argument() for _ in range(arguments))}}}"


def test_random_expressions_give_what_flux_envsubst_gives(repo):
    rng = random.Random(7)
    lines = [
        rng.choice(["", "$$", "$", "a", "\\"]) + expression(rng) + rng.choice(["", "}", "$$", "$V"])
        for _ in range(3000)
    ]
    accepted = [line for line in lines if attempt(line) is not None]
    refused = [line for line in lines if attempt(line) is None]
    assert len(accepted) > 2000
    theirs = flux_envsubst(repo, "".join(f"{line}\n" for line in accepted)).split("\n")
    assert [(line, expand(line)) for line in accepted] == list(zip(accepted, theirs[:-1], strict=True))
    assert [line for line in refused[:25] if flux_envsubst(repo, line) is not None] == []


@pytest.mark.parametrize(
    "text", ["${U-d}", "${a.b}", "${V[0]}", "${!V}", "${}", "${ V}", "${{ x }}", "${V", "${V#}", "${V/l}", "${V:1:-1}"]
)
def test_what_flux_cannot_parse_is_refused(text):
    assert attempt(text) is None


def random_scalars(seed):
    rng = random.Random(seed)
    words = [
        "on",
        "Off",
        "y",
        "N",
        "yes",
        "TRUE",
        "tRUE",
        "null",
        "Null",
        "~",
        "=",
        "<<",
        "12:30",
        "2024-01-02",
        "2024-13-45",
    ]
    numbers = [
        "0755",
        "0o755",
        "089",
        "0x1F",
        "0b11",
        "1_000",
        "1e3",
        "1.10",
        "1.0",
        "+1",
        "-0",
        ".5",
        "1.",
        "1e-07",
        "0.1e+2",
    ]
    large = ["9007199254740993", "1234567890123456789", "1e21", "1.2.3"]
    noise = ("".join(rng.choices("0123456789._exob+-", k=rng.randint(1, 5))) for _ in range(400))
    return list(dict.fromkeys([*words, *numbers, *large, *(text for text in noise if text.strip("-"))]))


@pytest.mark.parametrize("how", ["written", "substituted", "quoted"])
def test_random_scalars_get_the_types_that_flux_build_gives(repo, how):
    scalars = {f"k{index}": text for index, text in enumerate(random_scalars(11))}
    spell = {"written": lambda k, v: v, "substituted": lambda k, v: f"${{{k}}}", "quoted": lambda k, v: json.dumps(v)}[
        how
    ]
    fields = "".join(f"  {key}: {spell(key, text)}\n" for key, text in scalars.items())
    repo.write("apps/w.yaml", f"apiVersion: example.test/v1\nkind: Widget\nmetadata:\n  name: w\nspec:\n{fields}")
    repo.write("ks.yaml", json.dumps(repo.kustomization(postBuild={"substitute": scalars})))
    command = ["build", "ks", "apps", "--path=apps", "--dry-run", "--kustomization-file=ks.yaml"]
    ours = repo.run(*command, "-o", "json").report["items"][0]["spec"]
    # Go's own reader turns flux's YAML into JSON, so that no reader of ours judges itself.
    repo.write("theirs.yaml", repo.call("flux", *command))
    repo.write("ours.yaml", repo.run(*command).stdout)
    theirs, reread = (
        json.loads(repo.call("kubectl", "annotate", "--local", "-f", name, "a=b", "-o", "json"))["spec"]
        for name in ("theirs.yaml", "ours.yaml")
    )
    assert {
        k: (scalars[k], v, theirs[k])
        for k, v in ours.items()
        if (v, type(v) is bool) != (theirs[k], type(theirs[k]) is bool)
    } == {}
    assert reread == theirs


def test_text_that_looks_like_another_type_is_written_so_that_it_stays_text():
    texts = random_scalars(3)
    assert yamlio.load(yamlio.dump(texts)) == texts == load_documents(yamlio.dump(texts))[0]


def build(repo, value, *flags, **post_build):
    repo.write("apps/conf.yaml", manifests.config_map("conf", "shop", {"key": value}))
    repo.write("ks.yaml", repo.kustomization(postBuild=post_build))
    return repo.run("build", "apps", "--path=apps", "--dry-run", "--kustomization-file=ks.yaml", *flags)


def test_an_unset_variable_is_a_warning_or_under_strict_an_error(repo):
    lenient = build(repo, "a${typo}", substitute={"name": "x"})
    assert lenient.code == 0 and lenient.objects["ConfigMap/conf"]["data"] == {"key": "a"}
    assert "apps/conf.yaml:7: the variable ${typo} is not set" in lenient.stderr and "Flux 2.9" in lenient.stderr
    strict = build(repo, "a${typo}", "--strict-substitute", substitute={"name": "x"})
    assert (strict.code, strict.documents) == (2, []) and "typo" in strict.stderr


def test_without_variables_nothing_is_expanded_unless_the_strategy_says_so(repo):
    assert build(repo, "${a:=b}$$").objects["ConfigMap/conf"]["data"] == {"key": "${a:=b}$$"}
    assert build(repo, "${a:=b}$$", substituteStrategy="Always").objects["ConfigMap/conf"]["data"] == {"key": "b$"}


@pytest.mark.parametrize(
    ("value", "variables", "complaint"),
    [("${a.b}", {"a": "1"}, "malformed"), ("x", {"a-b": "1"}, "'a-b'"), ("${a}", {"a": "k: v"}, "invalid YAML")],
)
def test_what_stops_the_controller_is_an_error_that_names_the_file(repo, value, variables, complaint):
    result = build(repo, value, substitute=variables)
    assert result.code == 2 and complaint in result.stderr and "apps/conf.yaml" in result.stderr
