"""`keys` gives a random order, so a chart's calls are rewritten to give two orders that are sure to differ."""

import pytest

from kubectl_fluxdiff.kinds.helm.volatile import pinned


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ keys .a }}", "{{ keys .a SORT}}"),
        ("{{- range keys .a -}}", "{{- range keys .aSORT -}}"),
        ("{{ .a | keys | first }}", "{{ .a | keys SORT| first }}"),
        ('{{ join ")" (keys (pick .a "|")) | quote }}', '{{ join ")" (keys (pick .a "|")SORT) | quote }}'),
        ('keys {{ .Values.keys }} {{ $keys := "keys" }} {{/* keys */}}', None),
    ],
)
@pytest.mark.parametrize(("later", "order"), [(False, " | sortAlpha "), (True, " | sortAlpha | reverse ")])
def test_each_call_of_keys_is_put_in_order(template, expected, later, order):
    (rewritten,) = pinned({"templates/a.yaml": template.encode()}, later=later, reverses=later).values()

    assert rewritten.decode() == (expected or template).replace("SORT", order)


def test_a_file_that_is_no_template_is_left_alone():
    files = {"files/templates/mail.j2": b"{{ values | join(', ') }} {{ keys }}"}
    assert pinned(files, later=False, reverses=False) == files
