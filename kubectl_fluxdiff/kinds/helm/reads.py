"""Which values a chart's templates may read, whatever the values are.

A rendering cannot tell a misspelt key from one behind a feature that is switched off. So the templates are walked with
every branch taken, and with the places that an expression may stand for instead of its value. A place that reaches the
output, or a function that is not modelled here, counts as read with all that is below it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from kubectl_fluxdiff.gocompat.template import nodes
from kubectl_fluxdiff.gocompat.template.errors import TemplateError
from kubectl_fluxdiff.gocompat.template.lexer import HELM
from kubectl_fluxdiff.gocompat.template.parser import parse
from kubectl_fluxdiff.kinds.helm.subcharts import Keys, Subchart
from kubectl_fluxdiff.support.documents import Json, leaves, list_at, text_at, to_text
from kubectl_fluxdiff.support.records import record

ANY = "\0"
"""This stands for every key of a map, and every item of a list."""

_MOST_STEPS = 500_000
_MOST_RECURSIONS = 2
_TESTS = frozenset({"not", "empty", "kindIs", "kindOf", "typeIs", "typeOf", "eq", "ne", "unset", "all", "any"})
_CHOICES = frozenset({"default", "coalesce", "ternary", "and", "or", "required"})
# A map's text stands for the map, since a chart may parse it again.
_COPIES = frozenset({"deepCopy", "omit", "toYaml", "fromYaml", "fromYamlArray", "toJson", "fromJson", "trim"})
_METHODS = frozenset({"AsMap", "YAML", "Table", "PathValue", "Encode"})


@record
class _Root:
    """What `$` is in a template of the chart whose values lie at `scope`."""

    scope: Keys


@record
class _Entry:
    """One entry of a map or list that a template has made."""

    key: str
    value: "_Value"


_Value = frozenset[Keys | _Root | _Entry]
"""All that an expression may be. `Keys` are a place in the release's values."""

_NOTHING: _Value = frozenset()
# This marks a map that no other name refers to, so that merging into it changes nothing else.
_FRESH: _Value = frozenset({_Entry(f"{ANY}fresh", _NOTHING)})


class _Undecided(Exception):
    pass


@record
class Reads:
    named: frozenset[Keys]
    """The places that the chart asks for. Each comes with all the places above it."""
    whole: frozenset[Keys]

    def names(self, path: Keys) -> bool:
        return any(_matches(place, path) for place in self.named if len(place) == len(path))

    def may_read(self, path: Keys) -> bool:
        return self.names(path) or any(_matches(place, path) for place in self.whole if len(place) <= len(path))

    def keys_under(self, path: Keys) -> set[str]:
        return {place[-1] for place in self.named if len(place) == len(path) + 1 and _matches(place, path)} - {ANY}


EVERYTHING = Reads(frozenset(), frozenset({()}))


def _matches(place: Keys, path: Keys) -> bool:
    return all(step in (key, ANY) for step, key in zip(place, path, strict=False))


def reads_of(charts: Sequence[Subchart], values: Json) -> Reads:
    """The `values` matter only for the templates in them, which a chart may run with `tpl`."""
    try:
        return _Walk(charts, values).reads()
    except (TemplateError, _Undecided, RecursionError):
        return EVERYTHING


@lru_cache(maxsize=2048)
def _parsed(text: str) -> nodes.Tree:
    return parse(text, HELM)


class _Scope:
    """The variables of a block. Each list holds one value, and is shared with the blocks inside."""

    def __init__(self, dot: _Value, variables: Mapping[str, list[_Value]]) -> None:
        self.dot, self.variables = dot, dict(variables)


class _Walk:
    def __init__(self, charts: Sequence[Subchart], values: Json) -> None:
        self._charts = charts
        self._values = values
        self._named: set[Keys] = set()
        self._whole: set[Keys] = set()
        self._bodies: dict[str, list[tuple[tuple[nodes.Node, ...], str]]] = {}
        """Each definition of a template, with the text of its file."""
        self._done: dict[tuple[str, _Value], _Value] = {}
        self._stack: list[str] = []
        self._steps = 0

    def reads(self) -> Reads:
        starts = []
        for chart in self._charts:
            self._read_dependencies(chart)
            for path, content in chart.files.items():
                if path.startswith("templates/") and b"{{" in content:
                    text, name = to_text(content), "/".join((*chart.scope, path))
                    tree = _parsed(text)
                    for defined, body in {**tree.definitions, name: tree.body}.items():
                        self._bodies.setdefault(defined, []).append((body, text))
                    if not path.rpartition("/")[2].startswith("_"):
                        starts.append((name, _Root(chart.scope)))
        for name, root in starts:
            self._use(self._include(name, frozenset({root})))
        named = {place[:length] for place in self._named | self._whole for length in range(1, len(place) + 1)}
        helms_own = {(*chart.scope, key) for chart in self._charts for key in ("global", "tags", "exports")}
        return Reads(frozenset(named), frozenset(self._whole | helms_own))

    def _read_dependencies(self, chart: Subchart) -> None:
        """Helm itself reads these values."""
        for dependency in chart.dependencies:
            scope = (*chart.scope, text_at(dependency, "alias") or text_at(dependency, "name"))
            conditions = filter(None, text_at(dependency, "condition").replace(" ", "").split(","))
            self._named |= {scope, *((*chart.scope, *condition.split(".")) for condition in conditions)}
            imported = (text_at(entry, "child") for entry in list_at(dependency, "import-values"))
            self._whole |= {(*scope, *child.split(".")) for child in imported if child}
            if not any(other.scope == scope for other in self._charts):
                self._whole.add(scope)

    @cached_property
    def _loose_templates(self) -> list[nodes.Tree]:
        """Every text that `tpl` may be given: a value, a default or a file."""
        documents = [self._values, *(chart.defaults for chart in self._charts)]
        texts = {text for path, leaf in leaves(documents) for text in (*path, leaf) if isinstance(text, str)}
        for chart in self._charts:
            others = (path for path in chart.files if not re.match(r"templates/|crds/|values\.|.*\.md", path))
            texts |= {to_text(chart.files[path]) for path in others}
        return [tree for text in texts for tree in self._if_template(text)]

    def _if_template(self, text: str) -> Iterator[nodes.Tree]:
        """Other programs have templates too, which helm could not run either."""
        try:
            if "{{" in text:
                yield _parsed(text)
        except TemplateError:
            self._whole |= {
                (*chart.scope, *keys.split("."))
                for keys in re.findall(r"\.Values\.(\w+(?:\.\w+)*)", text)
                for chart in self._charts
            }

    def _include(self, name: str, dot: _Value) -> _Value:
        """Return what the template prints, if that is only values. Helpers return a map as YAML in this way."""
        dot -= _FRESH
        if (name, dot) not in self._done:
            if name not in self._bodies or self._stack.count(name) > _MOST_RECURSIONS:
                self._use(dot, roots=False)
                return _NOTHING
            self._done[name, dot] = _NOTHING
            self._stack.append(name)
            printed = (self._run(body, _Scope(dot, {"$": [dot]}), text) for body, text in self._bodies[name])
            self._done[name, dot] = _NOTHING.union(*printed)
            self._stack.pop()
        return self._done[name, dot]

    def _tpl(self, dot: _Value, trees: Iterable[nodes.Tree]) -> None:
        for tree in trees:
            for body in (tree.body, *tree.definitions.values()):
                self._use(self._run(body, _Scope(dot, {"$": [dot]}), ""))

    def _run(self, body: Iterable[nodes.Node], scope: _Scope, text: str) -> _Value:
        """Return what is printed. Among other text a value may be anywhere in the result, and so counts as read."""
        printed: list[_Value] = []
        has_text = self._print(body, scope, text, printed)
        if has_text:
            self._use(_NOTHING.union(*printed))
        return _NOTHING if has_text else _NOTHING.union(*printed)

    def _print(self, body: Iterable[nodes.Node], scope: _Scope, text: str, printed: list[_Value]) -> bool:
        """Add to `printed`, and tell whether there is text of the template's own."""
        has_text = False
        for node in body:
            if isinstance(node, nodes.Pipeline):
                value = self._pipeline(node, scope)
                printed += [] if node.variables else [value]
            elif isinstance(node, nodes.Include):
                dot = self._pipeline(node.argument, scope) if node.argument else _NOTHING
                printed.append(self._include(node.name, dot))
            elif isinstance(node, nodes.Text):
                has_text |= bool(text[node.start : node.end].strip())
            elif isinstance(node, nodes.Branch):
                outer = _Scope(scope.dot, scope.variables)
                for inner in self._turns(node, outer):
                    has_text |= self._print(node.body, inner, text, printed)
                has_text |= self._print(node.otherwise, outer, text, printed)
        return has_text

    def _turns(self, branch: nodes.Branch, scope: _Scope) -> Iterator[_Scope]:
        """A loop that changes a variable is walked again. What still changes then counts as read."""
        value = self._pipeline(branch.condition, scope)
        if branch.keyword != "range":
            yield _Scope(value if branch.keyword == "with" else scope.dot, scope.variables)
            return
        item = self._field(value, ANY)
        own = dict(zip(reversed(branch.condition.variables), (item, _NOTHING), strict=False))
        for _ in range(2):
            before = [(variable, variable[0]) for variable in scope.variables.values()]
            yield _Scope(item, scope.variables | {name: [start] for name, start in own.items()})
            if not (added := _NOTHING.union(*(variable[0] - old for variable, old in before))):
                return
        self._use(added, roots=False)

    def _pipeline(self, pipeline: nodes.Pipeline, scope: _Scope) -> _Value:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _Undecided
        piped: list[tuple[nodes.Operand, _Value]] = []
        for first, *operands in pipeline.commands:
            given = [*((operand, self._operand(operand, scope)) for operand in operands), *piped]
            if isinstance(first, nodes.Identifier):
                value = self._call(first.name, [node for node, _ in given], [value for _, value in given], scope)
            else:
                value = self._operand(first, scope)
                self._use(_NOTHING.union(*(argument for _, argument in given)))
            piped = [(first if not given else pipeline, value)]
        for name in pipeline.variables:
            if pipeline.assigns:
                scope.variables.setdefault(name, [_NOTHING])[0] |= value
            else:
                scope.variables[name] = [value]
        return value

    def _edit(self, target: nodes.Operand, old: _Value, added: _Value, scope: _Scope) -> None:
        """Add to a map in place. If other names may refer to it, what they make of the addition cannot be followed."""
        if not old >= _FRESH or any(isinstance(option, _Root) for option in old):
            self._use(added)
        elif isinstance(target, nodes.Variable):
            scope.variables[target.name][0] |= added

    def _operand(self, operand: nodes.Operand, scope: _Scope) -> _Value:
        match operand:
            case nodes.Dot():
                return scope.dot
            case nodes.Variable():
                return scope.variables.get(operand.name, [_NOTHING])[0]
            case nodes.Pipeline():
                return self._pipeline(operand, scope)
            case nodes.Identifier(name="dict"):
                return _FRESH
            case nodes.Fields():
                return self._fields(self._operand(operand.receiver, scope), operand.names)
            case nodes.Constant(value=str(text)) if "{{" in text:
                self._tpl(scope.variables["$"][0] | scope.dot, self._if_template(text))
        return _NOTHING

    def _fields(self, value: _Value, keys: Iterable[str]) -> _Value:
        for key in keys:
            if key in _METHODS:
                self._use(value)
            value = self._field(value, key)
        return value

    def _field(self, value: _Value, key: str) -> _Value:
        found: set[Keys | _Root | _Entry] = set()
        for option in value:
            if isinstance(option, tuple):
                found.add((*option, key))
                self._named.add((*option, key))
            elif isinstance(option, _Entry):
                found |= option.value if ANY in (key, option.key) or key == option.key else _NOTHING
            else:
                if key in ("Values", ANY):
                    found.add(option.scope)
                if key in ("Subcharts", ANY):
                    inside = (c.scope for c in self._charts if c.scope and c.scope[:-1] == option.scope)
                    found |= {_Entry(scope[-1], frozenset({_Root(scope)})) for scope in inside}
        return frozenset(found) - _FRESH

    def _use(self, value: _Value, *, roots: bool = True) -> None:
        """Count all of a value as read. Helpers hand `$` round without reading all of it, so it can be left out."""
        for option in value:
            if isinstance(option, tuple):
                self._whole.add(option)
            elif isinstance(option, _Entry):
                self._use(option.value, roots=roots)
            elif roots:
                self._whole.add(option.scope)

    def _call(self, function: str, operands: list[nodes.Operand], values: list[_Value], scope: _Scope) -> _Value:
        name = function.removeprefix("must")
        name = name[:1].lower() + name[1:]
        keys, every = [_key(operand) for operand in operands], _NOTHING.union(*values)
        match name, len(values):
            case "dict", _:
                return _FRESH | {_Entry(key, value) for key, value in zip(keys[::2], values[1::2], strict=False)}
            case "list" | "tuple", _:
                return frozenset(_Entry(str(index), value) for index, value in enumerate(values))
            case "index" | "get" | "hasKey", count if count:
                found = self._fields(values[0], keys[1:])
                self._use(_NOTHING.union(*values[1:]))
                return _NOTHING if name == "hasKey" else found
            case "dig", count if count > 2:
                return values[-2] | self._fields(values[-1], keys[:-2])
            case "first" | "last" | "keys" | "len", _:
                found = self._field(every, ANY)
                return found if name in ("first", "last") else _NOTHING
            case "pick", count if count:
                return _FRESH | {_Entry(key, self._field(values[0], key)) for key in keys[1:]}
            case "include", 2:
                return _NOTHING.union(*(self._include(name, values[1]) for name in self._templates_named(operands[0])))
            case "tpl", 2:
                if ("", values[1]) not in self._done:
                    self._done["", values[1]] = _NOTHING
                    self._tpl(values[1], self._loose_templates)
                return values[0]
            case "set", 3:
                entry = frozenset({_Entry(keys[1], values[2] - self._field(values[0], keys[1]))})
                self._edit(operands[0], values[0], entry, scope)
                return values[0] | entry
            case "merge" | "mergeOverwrite", count if count:
                self._edit(operands[0], values[0], every - values[0], scope)
                return every
            case "append" | "prepend", 2:
                return frozenset({_Entry(ANY, self._field(values[0], ANY) | values[1])})
            case "concat", _:
                return frozenset({_Entry(ANY, self._field(every, ANY))})
            case _ if name in _COPIES:
                return every | _FRESH
            case _ if name in _CHOICES:
                return every if values[-1:] and values[-1] >= _FRESH else every - _FRESH
            case _ if name not in _TESTS:
                self._use(every)
        return _NOTHING

    def _templates_named(self, operand: nodes.Operand) -> list[str]:
        """A name that is computed may be that of any template which has its constant parts."""
        if (name := _key(operand)) != ANY:
            return [name]
        parts = []
        if isinstance(operand, nodes.Pipeline) and len(operand.commands) == 1:
            function, *arguments = operand.commands[0]
            if isinstance(function, nodes.Identifier) and function.name in ("print", "printf"):
                texts = (key for key in map(_key, arguments) if key != ANY)
                parts = [part for text in texts for part in re.split(r"%\w", text)]
        return [name for name in self._bodies if all(part in name for part in parts)] or [ANY]


def _key(operand: nodes.Operand) -> str:
    return str(operand.value) if isinstance(operand, nodes.Constant) else ANY
