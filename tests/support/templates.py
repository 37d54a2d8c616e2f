"""Seeded random templates for a ResourceSet. Most are well typed, so that they get further than the first error."""

import json
import random

from kubectl_fluxdiff.gocompat.template.functions import FUNCTIONS
from kubectl_fluxdiff.gocompat.template.functions.function import Trait

INPUTS = {
    "name": "Team Blue",
    "empty": "",
    "digits": "12",
    "count": 3,
    "big": 12345678901,
    "ratio": 1.5,
    "on": True,
    "off": False,
    "zones": ["b", "a", "c", "a"],
    "mixed": [1, "two", 2.5, None, False, {"k": "v"}, [1]],
    "none": [],
    "limits": {"memory": "1Gi", "cpu": 2, "a10": "", "a9": None, "B": {"deep": ["x"]}, "_": "1.0"},
}
_WORDS = [
    *["", " ", "a", "b", "ab", "a,b,,c", ",", "-", "cpu", "B", "deep", "k", "Hello World", " pad\t", "it's", 'q"q'],
    *["x_y z-w.v", "12", "-7", "+3", "010", "1.50", "1e3", "0x1f", "1_000", "99999999999999999999", "true", "no", "~"],
    *[
        "a\nb",
        "a\n",
        "a\n\n",
        " a\nb",
        "a \nb",
        "a: b",
        "# c",
        "- d",
        "*e",
        "{{ x }}",
        "<&>",
        "a\\b",
        "\t",
        "\x01",
        "\x7f",
    ],
    *[
        "Ünï ß é",
        "日本語",
        "Привет & мир@",
        "\u00a0",
        "\u2028",
        "😀",
        "2024-01-02",
        "2024-13-02",
        "1:30",
        "=",
        "<<",
        "---",
    ],
    *[
        "/a/b.tar.gz",
        "a//b/../c/",
        "..",
        "/",
        ".x",
        "aGk=",
        "NBUQ====",
        "90m",
        "-1.5h",
        "400h",
        "3700",
        "string",
        "int64",
    ],
    *['{"a":[1,2.5,null],"b":1e21}', "[1000000,0.00001]", '"s"', "{bad", "word " * 20, "long-" * 15, "map", "[]string"],
]
_PATTERNS = ["a", "a*", "", "^", "$", r"\w+", r"(\w)(\w)", "[^a-c]", r"\s", ",|b", "(?P<n>[a-z])", r"\d{2}", "(", "b*?"]
_PATTERNS += [r"\b", "(?i)hello", "(?m)^.", r"[[:upper:]]", r"\pL+", r"[\w.]+$", "(?=a)", "a|", r"\Q.\E", "."]
_REPLACEMENTS = ["", "-", "$1", "${1}x", "$1x", "$2$1", "$$", "$n", "$0", "$", r"\1"]
_URLS = ["https://u:p%40@h.test:8443/a%20b/c?x=1&y=2#f g", "oci://h.test/a", "mailto:a@h.test", "/a/b", "h.test:80"]
_URLS += ["HTTP://[::1]:80", "a b", "git@h.test:a/b", "http://h test", "?q", "file:///a", "//h.test", "%zz"]
_FIELDS = {
    "string": ["name", "empty", "limits.memory", "provider.name", "digits"],
    "int64": ["count", "big", "limits.cpu"],
    "float64": ["ratio"],
    "bool": ["on", "off"],
    "slice": ["zones", "mixed", "none", "limits.B.deep"],
    "map": ["limits", "limits.B", "provider"],
}
_RETURNING = {
    "string": "upper lower title trim trunc substr quote toString toJson toYaml join replace printf b64enc slugify cat",
    "int": "len int atoi",
    "int64": "add sub mul div mod max",
    "float64": "float64 round ceil floor maxf",
    "bool": "not empty contains hasKey has deepEqual hasPrefix",
    "slice": "list splitList until rest append uniq sortAlpha concat regexFindAll chunk compact toStrings",
    "map": "dict pick omit",
}
_KINDS = list(_RETURNING)
_STEADY = sorted(name for name, function in FUNCTIONS.items() if Trait.RANDOM not in function.traits)
_NUMBERS = [
    "0x1F",
    "0o17",
    "017",
    "0b11",
    "1_000",
    "'a'",
    r"'\n'",
    "1e3",
    "-0.5",
    ".5",
    "1.",
    "+4",
    "1e-7",
    "2.0",
    "1e21",
]
_SLIPS = ["<<", ">>", "(", ")", "|", '"', "$", ".", ":=", "=", ",", " ", "-", "end", "else", "nil", "1", "x", "/*", "`"]


class Generator:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = self._random.choice
        self._variables = []

    def step(self, name):
        """A step that makes the ConfigMap `name`."""
        head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "ns"}}
        if self._chance(0.1):
            text = (
                self._pick(["", "x ", "a\n", "word " * 12]) + f"<< {self._printed()} >>" + self._pick(["", " y", "\n"])
            )
            return {"name": name, "resources": [head | {"data": {"v": text, "w": self._pick(_WORDS).strip("<")}}]}
        body = self._nodes(2, in_loop=False) if self._chance(0.35) else f"<< {self._printed()} >>"
        if self._chance(0.1):
            cut = self._random.randrange(len(body) + 1)
            body = body[:cut] + self._pick(["", *_SLIPS]) + body[cut + self._pick([0, 1]) :]
        lines = [f"{key}: {json.dumps(value)}" for key, value in head.items()]
        definition = '<<- define "part" >>[<< . | toJson >><< $ | kindOf >>]<< end >>'
        return {"name": name, "resourcesTemplate": "\n".join([*lines, definition, "data:", "  v: |", f"    ^{body}$"])}

    def _chance(self, probability):
        return self._random.random() < probability

    def _printed(self):
        """The ending shows the value's type and its exact bytes, on one line."""
        value = self._call(self._pick(_STEADY), 2)
        return self._pick([f'printf "%T %[1]q" ({value})', f"{value} | toJson | quote", f"{value} | toYaml | b64enc"])

    def _nodes(self, depth, in_loop):
        declared = len(self._variables)
        text = "".join(self._node(depth, in_loop) for _ in range(self._random.randint(1, 3)))
        del self._variables[declared:]
        return text

    def _action(self, text):
        return self._pick(["<< ", "<< ", "<<", "<<- ", "<<-\n"]) + text + self._pick([" >>", " >>", ">>", "  ->>"])

    def _node(self, depth, in_loop):
        kind = self._pick(["text", "text", "print", "print", "declare", "assign", "other", *["branch"] * 3 * depth])
        if kind == "text":
            return self._pick(["a", " b ", "\n    c", "{{ d }}", " > ", "  "])
        if kind == "print":
            return self._action(self._pick([".", "$", self._pick(_NUMBERS), *self._variables, self._value("any", 1)]))
        if kind == "declare" or (kind == "assign" and not self._variables):
            text = f"$v{self._random.randrange(3)} := {self._value('any', 1)}"
            self._variables.append(text.split()[0])
            return self._action(text)
        if kind == "assign":
            return self._action(f"{self._pick(self._variables)} = {self._value('any', 1)}")
        if kind == "other":
            choices = ["<</* c */>>", "<<- /* >> */ ->>", '<< template "part" >>', '<< template "part" inputs.count >>']
            block = f'<< block "b{self._random.randrange(99)}" inputs.on >>(<< . >>)<< end >>'
            return self._pick([*choices, block, *["<< break >>", "<< continue >>"] * 2 * in_loop])
        return self._branch(depth, in_loop)

    def _branch(self, depth, in_loop):
        keyword = self._pick(["if", "with", "range"])
        variables = self._pick([[], ["$x"], ["$i", "$x"] if keyword == "range" else []])
        value = self._value(self._pick(["slice", "slice", "map", "int"]) if keyword == "range" else "any", 1)
        text = self._action(f"{keyword} {', '.join(variables)}{' := ' if variables else ''}{value}")
        self._variables += variables
        text += self._nodes(depth - 1, in_loop or keyword == "range")
        if keyword != "range" and self._chance(0.2):
            text += self._action(f"else {keyword} {self._value('any', 1)}") + self._nodes(depth - 1, in_loop)
        if self._chance(0.4):
            text += self._action("else") + self._nodes(depth - 1, in_loop)
        del self._variables[len(self._variables) - len(variables) :]
        return text + self._action("end")

    def _value(self, kind, depth):
        if kind not in _KINDS or self._chance(0.02):
            if self._chance(0.15):
                logic = f"({self._pick(['and', 'or'])} {self._value('any', depth - 1)} {self._value('any', depth - 1)})"
                return self._pick(["nil", "inputs.limits.a9", '(index inputs "absent")', logic, *self._variables])
            kind = self._pick(_KINDS)
        if depth > 0 and self._chance(0.35):
            return f"({self._call(self._pick(_RETURNING[kind].split()), depth - 1)})"
        if kind == "string" and self._chance(0.8):
            return self._text(_WORDS)
        if kind == "int":
            return str(self._random.randint(-2, 6))
        if kind == "float64" and self._chance(0.7):
            return self._pick(["0.5", "-2.5", "1234567.0", "0.00001234", "2.675", "100.0", "1e21"])
        return f"inputs.{self._pick(_FIELDS[kind])}"

    def _text(self, choices):
        return json.dumps(self._pick(choices), ensure_ascii=False).replace("\x7f", r"\x7f").replace("\u2028", r"\u2028")

    def _call(self, name, depth):
        arguments = self._arguments(name, depth)
        if arguments and self._chance(0.3):
            text = f"{arguments[-1]} | {' '.join([name, *arguments[:-1]])}"
        else:
            text = " ".join([name, *arguments])
        return f"{text} | sortAlpha" if name in ("keys", "values") else text

    def _arguments(self, name, depth):
        function, short = FUNCTIONS[name], name.removeprefix("must").lower()
        count = len(function.parameters) + (self._random.randint(0, 3) if function.repeated else 0)
        arguments = [self._value(function.parameter(position), depth) for position in range(count)]
        if name == "printf":
            arguments[0] = json.dumps(
                " ".join(self._verb() for _ in range(max(0, count - self._pick([1, 1, 1, 0, 2]))))
            )
        elif name in ("eq", "ne", "lt", "le", "gt", "ge") and self._chance(0.8):
            kind = self._pick(_KINDS[:5])
            arguments = [self._value(kind, depth) for _ in arguments]
        elif short.startswith("regex") and short != "regexquotemeta":
            arguments[0] = self._text(_PATTERNS)
            arguments[2:] = [self._text(_REPLACEMENTS)] if "replace" in short else arguments[2:]
        elif short in ("uniq", "without", "has"):
            arguments[short == "has"] = self._value("slice", depth)
        elif name in ("set", "unset"):
            arguments[0] = '(dict "a" 1 "k" "v")'
        elif name in ("index", "dig"):
            keys = self._pick([['"B"'], ['"B"', '"deep"'], ['"cpu"', '"x"'], ['"x"'], ['"B"', '"deep"', "0"], ['"a9"']])
            arguments = self._pick(
                [arguments, ["inputs.limits", *keys] if name == "index" else [*keys, "1", "inputs.limits"]]
            )
        elif name in ("urlParse", "urlJoin"):
            arguments = [self._text(_URLS) if name == "urlParse" else f"(urlParse {self._text(_URLS)})"]
        return arguments

    def _verb(self):
        flags = self._pick(["", "", "", "-", "+", "0", " ", "#", "+0"])
        size = self._pick(["", "", "7"]) + self._pick(["", "", ".0", ".2"])
        return f"%{flags}{size}{self._pick('vvssddqxXobcUefgGtT%z')}"
