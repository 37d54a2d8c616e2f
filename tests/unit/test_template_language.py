"""Go's template language and the operator's functions. Each expected text is what Flux Operator 0.58 writes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_fluxdiff.gocompat.template.budget import Budget
from kubectl_fluxdiff.gocompat.template.errors import LimitError, TemplateError
from kubectl_fluxdiff.gocompat.template.executor import execute
from kubectl_fluxdiff.gocompat.template.expressions import Context
from kubectl_fluxdiff.gocompat.template.marks import Unknowns
from kubectl_fluxdiff.gocompat.template.source import Source
from kubectl_fluxdiff.kinds.resourceset.marking import marked
from kubectl_fluxdiff.support import limits
from tests.support.templates import INPUTS

WRITTEN = [
    ("{{ .Values.x }} << inputs.name >>", "{{ .Values.x }} Team Blue"),
    ("a \n <<- 1 ->> \n b <<-3>>", "a1b -3"),
    ("a <<- /* >> */ ->> b<</* c */>>", "ab"),
    ("<< 0x1F >> << 017 >> << 'a' >> << 1e3 >> << 1234567.0 >> << `\\n` >>", "31 15 97 1000 1.234567e+06 \\n"),
    ("<< inputs.mixed >> << inputs.limits.a9 >> << . >>", "[1 two 2.5 <nil> false map[k:v] [1]] <no value> <no value>"),
    ("<< if inputs.off >>a<< else if inputs.none >>b<< else >>c<< end >>", "c"),
    ("<< with inputs.empty >>a<< else with inputs.limits >><< .cpu >><< end >>", "2"),
    ("<< range $k, $v := dict `b` 1 `a` 2 >><< $k >><< $v >><< end >>", "a2b1"),
    ("<< range inputs.none >>a<< else >>b<< end >>", "b"),
    ("<< range 5 >><< if eq . 1 >><< continue >><< else if eq . 3 >><< break >><< end >><< . >><< end >>", "02"),
    ("<< $a := 1 >><< if true >><< $a = 2 >><< $a := 3 >><< end >><< $a >>", "2"),
    ('<< define "t" >>(<< . >>)<< end >><< template "t" 1 >><< block "b" 2 >><< $ >><< end >>', "(1)2"),
    ("<< or inputs.name inputs.absent >> << and 0 inputs.absent >>", "Team Blue 0"),
    ('<< get inputs "tier" | default "basic" | upper | quote >>', '"BASIC"'),
    ('<< index inputs "limits" "B" "deep" 0 >> << dig "B" "x" "no" inputs.limits >>', "x no"),
    ("<< typeOf inputs.count >> << typeOf 3 >> << fromJson `3` | typeOf >>", "int64 int float64"),
    ('<< printf "%05d|%-4s|%.2f|%x|%q" 42 "a" 1.005 "hi" "\\u00e9\\n" >>', '00042|a   |1.00|6869|"é\\n"'),
    ('<< printf "%[1]s %s" "a" "b" "c" >>', "a b"),
    ('<< printf "%d %s" "a" >> << printf "" 1 >>', "%!d(string=a) %!s(MISSING) %!(EXTRA int=1)"),
    ('<< print 1 2 "a" 3 >>', "1 2a3"),
    ('<< len "é" >> << print (trunc 1 "é") (substr 1 2 "é") >> << upper "ß" >>', "2 é ß"),
    ("<< div -7 2 >> << mod -7 2 >> << add 9223372036854775807 1 >> << int `1.5` >>", "-3 -1 -9223372036854775808 0"),
    ("<< round 2.675 2 >> << round 1 400 >> << seq 3 1 >> << duration `3700` >>", "2.68 NaN 3 2 1 1h1m40s"),
    ('<< slugify "a_b.c & D@é ß" >> << repeat 30 "abcd " | slugify | len >>', "a_b-c-and-date-ss 59"),
    ("<< dict `a` `<` `b` (rest list) | toJson >>", '{"a":"\\u003c","b":null}'),
    ("<< toYaml inputs.limits >>", '_: "1.0"\nB:\n  deep:\n  - x\na9: null\na10: ""\ncpu: 2\nmemory: 1Gi\n'),
    ('<< list "no" "1:30" "2024-01-02" "a\\n\\n" | toYaml >>', '- "no"\n- "1:30"\n- "2024-01-02"\n- |+\n  a\n\n'),
    ('<< repeat 18 "word " | trim | toYaml >>', "word " * 16 + "word\n  word\n"),
    ('<< toYaml "\\u2028" | b64enc >>', "J+KAqCcK"),
    ('[<< toYaml "\\x7f" >>]', "[]"),
    ('<< regexReplaceAll "a*" "baac" "-" >> << regexReplaceAll `(\\w)(\\w)` "abé" "${2}x$1x" >>', "-b-c- bxé"),
    ('<< regexMatch "a$" "a\\n" >> << regexMatch "(?=a)" "a" >> << regexSplit "" "ab" -1 >>', "false false [a b]"),
    ('<< (urlParse "https://u@h.test:1/a%20b").path >> << clean "//a/../b/" >>', "/a b /b"),
    ("<< keys inputs.limits.B >> << keys inputs.provider | sortAlpha | first >>", "[deep] apiVersion"),
]


def run(text):
    unknowns = Unknowns()
    inputs = INPUTS | {"provider": {"kind": "", "apiVersion": ""}}
    return execute(Source(text), Context(marked(inputs, inputs, unknowns), Budget(), unknowns)).text


@pytest.mark.parametrize(("text", "written"), WRITTEN)
def test_a_template_writes_what_the_operator_writes(text, written):
    assert run(text) == written


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("<< inputs.taem >>", 'there is no key "taem"'),
        ("<< inputs.name.first >>", 'the key "first" is looked up in string'),
        ("<< if false >><< now >><< end >>", 'Flux Operator has no function "now"'),
        ('<< env "HOME" >>', 'Flux Operator has no function "env"'),
        ('<< toDate "2006" "2024" >>', 'kubectl fluxdiff lacks the function "toDate"'),
        ('<< printf "%#q" 1.5 >>', "`printf` has a verb in its format that kubectl fluxdiff lacks"),
        ("<< indent inputs.count inputs.name >>", "`indent` needs int as argument 1, and is given int64"),
        ("<< chunk -2 inputs.zones >>", "`chunk` needs a size of at least 1"),
        ("<< upper >>", "`upper` takes 1 argument, and is given 0"),
        ("<< eq inputs.name 1 >>", "`eq` cannot compare string with int"),
        ("<< fail inputs.name >>", "`fail` stops the template"),
        ("<< inputs.my-key >>", "index inputs"),
        ("<< $a >>", "the variable $a is not defined"),
        ("<< if 1 >>", "this `if` has no `end`"),
        ("<< break >>", "outside a `range`"),
        ("<< range inputs.name >><< end >>", "`range` cannot loop over string"),
        ('<< template "t" >>', 'the template "t" is not defined'),
    ],
)
def test_an_error_names_its_cause_and_its_line_but_no_value(action, message):
    text = f"one\ntwo\n{action}\n"
    with pytest.raises(TemplateError) as caught:
        run(text)
    assert message in caught.value.message
    assert Source(text).line_of(caught.value.offset) == 3
    assert INPUTS["name"] not in caught.value.message


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("<< range 1000000000 >><< end >>", "20,000 steps"),
        ("<< until 1000000000 >>", "20,000 steps"),
        ("<< $l := list >><< range 99 >><< $l = list $l $l >><< end >><< $l >>", "20,000 steps"),
        ('<< repeat 1000000000000 "a" >>', "32 MiB"),
        ('<< $s := "a" >><< range 99 >><< $s = cat $s $s >><< end >>', "32 MiB"),
        ('<< $s := repeat 1000000 "a" >><< replace "a" $s $s >>', "32 MiB"),
        ('<< $s := repeat 1000000 "a" >><< range 99 >><< $s >><< end >>', "32 MiB"),
        ('<< $s := repeat 1000000 "a" >><< range 999 >><< $_ := len $s >><< end >>', "256 MiB"),
        ('<< define "t" >><< template "t" >><< end >><< template "t" >>', "50 levels"),
        (f"<< {'(' * 5000}1{')' * 5000} >>", "50 levels"),
        ('<< $d := dict >><< set $d "self" $d >>', "holds itself"),
        ('<< regexMatch "((a{999}){999}){999}" "a" >>', "regular expression"),
    ],
    ids=lambda value: value[:40],
)
def test_a_template_that_runs_away_stops_at_a_limit(text, limit, monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 20_000)
    with pytest.raises(LimitError, match=limit):
        run(text)


FRAGMENTS = """<< << << >> >> >> <<- ->> /* */ ( ) | := = , . $ $a .name inputs if else end range with define template
block break continue nil true 1 -1 0x 1e999 1_ 'a' '\\400' "t" "\\xff" "\\ud800" " ` ' \\ and or len index printf é"""


@settings(derandomize=True, database=None, deadline=None, max_examples=600)
@given(
    st.lists(st.sampled_from([*FRAGMENTS.split(), *" " * 12, "\n"]) | st.text(max_size=2), max_size=25), st.booleans()
)
def test_any_text_gives_output_or_a_template_error(fragments, in_action):
    text = "<< {} >>".format(" ".join(fragments)) if in_action else "".join(fragments)
    try:
        run(text)
    except TemplateError as error:
        assert 0 <= error.offset <= len(text)
