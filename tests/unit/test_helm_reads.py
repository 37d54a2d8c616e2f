"""Which values a chart may read, told from its templates alone."""

import pytest

from kubectl_fluxdiff.kinds.helm.reads import reads_of
from kubectl_fluxdiff.kinds.helm.subcharts import subcharts


def may_read(template, path, values=None, **files):
    chart = {"templates/all.yaml": template, **files}
    charts = list(subcharts({name: text.encode() for name, text in chart.items()}))
    return reads_of(charts, values or {}).may_read(tuple(path.split(".")))


@pytest.mark.parametrize(
    ("template", "read", "unread"),
    [
        ("{{ if false }}{{ toYaml .Values.a.b }}{{ end }}", "a.b.any.key", "a.c"),
        ("{{ with .Values.a }}{{ .b }}{{ else }}{{ .Values.c }}{{ end }}", "c", "a.c"),
        ("{{ $a := .Values.a | default dict }}{{ $a.b }}", "a.b", "a.c"),
        ("{{ range $k, $v := .Values.a }}{{ $k }}{{ $v.b }}{{ end }}", "a.any.b", "a.any.c"),
        ('{{ index .Values "a-b" .Release.Name "c" }}', "a-b.any.c", "a-b.any.d"),
        ('{{ dig "a" "b" 1 .Values }}{{ hasKey .Values.a "c" }}', "a.c", "a.d"),
        (
            '{{ define "x" }}{{ .v.b }}{{ .top.Values.c }}{{ end }}{{ include "x" (dict "v" .Values.a "top" $) }}',
            "c",
            "a.c",
        ),
        ('{{ define "x.y" }}{{ .b }}{{ end }}{{ include (printf "%s.y" .Chart.Name) .Values.a }}', "a.b", "a.c"),
        ("{{ $m := deepCopy .Values.a }}{{ $_ := merge $m .Values.b }}{{ $m.c }}", "b.c", "b.d"),
        ("{{ $_ := merge .Values.a .Values.b }}{{ .Values.a.c }}", "b.c", "c"),
        ('{{ $_ := set . "Values" (merge (deepCopy .Values) .Values.a) }}{{ .Values.b }}', "a.b", "c"),
        ("{{ $v := .Values.a }}{{ range .Files }}{{ $v = index $v . }}{{ end }}", "a.b.c.d", "b"),
        (
            '{{ define "x" }}{{ range . }}{{ include "x" . }}{{ end }}{{ end }}{{ include "x" .Values.a }}',
            "a.b.c.d.e.f",
            "b",
        ),
        ('{{ define "x" }}{{ toYaml . }}{{ end }}{{ (include "x" .Values.a | fromYaml).b }}', "a.b", "a.c"),
        ('{{ define "x" }}k: {{ toYaml . }}{{ end }}{{ (include "x" .Values.a | fromYaml).k.b }}', "a.b", "b"),
        ('{{ define "x" }}{{ toYaml . }}{{ end }}{{ include "x" .Values.a }}', "a.b.c", "b"),
        ('{{ $m := dict }}{{ range .Values.a }}{{ $m.k.b }}{{ $_ := set $m "k" . }}{{ end }}', "a.z.b", "a.z.c"),
        (
            '{{ define "x" }}{{ $m := .m }}{{ $_ := set $m "k" .v }}{{ end }}{{ $m := dict }}'
            '{{ include "x" (dict "m" $m "v" .Values.a) }}{{ $m.k.b }}',
            "a.b",
            "b",
        ),
        ("{{ $l := list $ .Values.a }}{{ (index $l 0).Values.b }}{{ index $l 1 }}", "a.b", "c"),
        ('{{ tpl "{{ .Values.a }}" . }}', "a", "b"),
    ],
)
def test_a_value_is_followed_to_where_it_is_used(template, read, unread):
    assert may_read(template, read)
    assert not may_read(template, unread)


def test_templates_among_the_values_and_files_read_values_too():
    template, values = "{{ tpl .Values.text . }}", {"text": "{{ .Values.a }} ", "other": "{{ $labels.x }}"}
    files = {"files/conf": "{{ .Values.b }}", "values.yaml": "text: '{{ .Values.c }}'"}
    assert [may_read(template, key, values, **files) for key in "abcd"] == [True, True, True, False]


def test_a_library_chart_reads_the_values_of_the_chart_that_includes_it():
    files = {
        "charts/lib/Chart.yaml": "name: lib",
        "charts/lib/templates/_all.tpl": '{{ define "all" }}{{ .Values.a }}{{ end }}',
    }
    assert [may_read('{{ include "all" . }}', key, **files) for key in ("a", "lib.a")] == [True, False]


@pytest.mark.parametrize("template", ["{{ toYaml .Values }}", "{{ toJson $ }}", "{{ .Values.YAML }}", "{{ if }}"])
def test_a_chart_that_cannot_be_followed_may_read_anything(template):
    assert may_read(template, "any.key")
