"""Which files in a ConfigMap are called malformed, and which must never be."""

from dataclasses import replace

import pytest

from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.forecast.malformed import with_malformed
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.unknown import Cause, Unknown
from scripts.testbed.manifests import config_map


def changed(key, old, new, name="conf"):
    before, after = (None if text is None else config_map(name, "shop", {key: text}) for text in (old, new))
    action = Action.CREATED if old is None else Action.DELETED if new is None else Action.CONFIGURED
    id = RenderedObject(before or after).id
    return Outcome(id, "v1", action, before=before, after=after, rendered=after and RenderedObject(after))


def reasons(outcome, *others):
    return [reason for _, reason in with_malformed(outcome, others).risks]


@pytest.mark.parametrize(
    ("key", "old", "new", "said"),
    [
        ("a.yaml", "a: 1\n", "a: 1\n b: 2\nc: 3\n", "YAML at line 2"),
        ("a.yml", None, "a: 1\n---\nb: [canary\n", "YAML at line 3"),
        ("a.yaml", 'a: "{{ $x }}"\n', 'a: "{{ $x }}"\n b: 2\n', "YAML at line 2"),
        ("a.yaml", "a: 1\n", Unknown(Cause.VARIABLE, "a: [${A}]\n b: 2\n"), "YAML at line 2"),
        ("a.json", '{"a": 1}', '{\n"a": "http://canary",}', "JSON at line 2"),
        ("a.json", None, '// note\n{"a": 1\n"b": 2}', "JSON at line 3"),
        ("a.toml", "a = 1\n", "a = 1\nb = canary\n", "TOML at line 2"),
    ],
)
def test_a_broken_file_is_named_by_key_and_line_alone(key, old, new, said):
    assert reasons(changed(key, old, new)) == [f"{key} is not valid {said}"]


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("a.yaml", "a: 1\n", "a: !secret x\n---\nb: !include_dir_list y\nb: *elsewhere\n"),
        ("a.yaml", "a: 1\n", "{{- if .A }}\na: 1\n{{- else }}\n- b\n{{- end }}\n"),
        ("a.yaml", None, "{% for a in b %}\n{{ a }}: [\n{% endfor %}\n"),
        ("a.yaml", "a: [\n", "a: [[\n"),
        ("a.yaml", "a: 1\n", Unknown(Cause.VARIABLE, "a: [${A}]\n${MORE}\nb: 1\n")),
        ("a.yaml", "a: 1\n", Unknown(Cause.ENCRYPTED, "ENC[a: b: c")),
        ("a.yaml", Unknown(Cause.ENCRYPTED, "ENC[x]"), "a: [\n"),
        ("a.json", "{}", '\ufeff{ // note\n"a": [1,], /* more\n */ }'),
        ("a.json", "{}", '{"a": 1}\n{"a": 2}\n'),
        ("a.json", None, '{"port": ${PORT}, "b": $B, "c": __C__}'),
        ("a.json", None, ""),
        ("a.json", None, "[" * 100_000),
        ("a.toml", None, "[${A}]\n[${B}]\nport = ${PORT}\n"),
        ("a.toml", None, "a = {\n  b = 1,\n}\n"),
        ("a.yaml.tmpl", None, "a: [\n"),
        ("json", None, "yes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_its_program_may_well_read_is_no_risk(key, old, new):
    assert reasons(changed(key, old, new)) == []


def test_a_generated_config_map_is_judged_by_its_predecessor():
    new = changed("a.yaml", None, 'a: "{{ x }}"\n b: 1\n', "conf-bbbbbbbbbb")
    sound, broken = (changed("a.yaml", text, None, "conf-cccccccccc") for text in ('a: "{{ x }}"\n', "a: [\n"))
    assert reasons(new, sound) == ["a.yaml is not valid YAML at line 2"]
    assert reasons(changed("a.yaml", None, "a: [[\n", "conf-bbbbbbbbbb"), broken) == []
    assert reasons(new, replace(sound, id=sound.id._replace(namespace="other"))) == []


def test_a_file_that_only_moves_is_no_risk():
    assert reasons(changed("a.yaml", None, "a: [\n"), changed("a.yaml", "a: [\n", None, "former")) == []
