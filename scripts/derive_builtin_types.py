"""Write the table of Kubernetes' built-in kinds and their fields, from the text of their Go source.

Use the version of both modules that kustomize-controller's go.mod names:

    python -m scripts.derive_builtin_types K8S_API_FOLDER K8S_APIMACHINERY_FOLDER

kubectl_fluxdiff/model/builtin_kinds.py describes the format.
"""

import argparse
import re
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

TABLE = Path(__file__).parents[1] / "kubectl_fluxdiff/model/builtin_types.txt"
API, MACHINERY = "k8s.io/api", "k8s.io/apimachinery"
# These groups describe requests and answers, and client-go's scheme does not register them.
NOT_IN_SCHEME = ("admission", "apidiscovery", "imagepolicy")
PRIMITIVES = ("string", "bool", "int32", "int64")
# These types write their own JSON, so their Go fields say nothing about it.
SELF_ENCODING = {
    f"{MACHINERY}/pkg/api/resource.Quantity": "quantity",
    f"{MACHINERY}/pkg/apis/meta/v1.FieldsV1": "any",
    f"{MACHINERY}/pkg/apis/meta/v1.MicroTime": "microtime",
    f"{MACHINERY}/pkg/apis/meta/v1.Time": "time",
    f"{MACHINERY}/pkg/runtime.RawExtension": "any",
    f"{MACHINERY}/pkg/util/intstr.IntOrString": "intorstring",
}

_COMMENT = re.compile(r"^\s*//.*\n|^\s*/\*(?s:.*?)\*/", re.MULTILINE)
_IMPORT = re.compile(r'^(?:import |\t)(?:(\w+) )?"(k8s\.io/[^"]+)"', re.MULTILINE)
_DECLARATION = re.compile(r"^type (\w+) (?:struct ?\{(?:\}|$((?s:.*?))^\})|(?:= )?(\S+))", re.MULTILINE)
_FIELD = re.compile(r'\s*(?:\w+\s+)?(\S+)\s+`[^`]*\bjson:"([^"]*)".*')
_LIFECYCLE = re.compile(r"\*(\w+)\) APILifecycle(Introduced|Removed)\(.*\n\s*return (\d+), (\d+)")


class Package:
    """The type declarations of one Go package."""

    def __init__(self, path: str, folder: Path) -> None:
        self.path = path
        self.text = self.code = ""
        """Its source with comments, and without them."""
        self.structs: dict[str, list[str]] = {}
        self.aliases: dict[str, str] = {}
        self.self_encoding: set[str] = set()
        self._imports: dict[str, dict[str, str]] = {}
        for file in sorted(folder.glob("*.go")):
            if not file.name.endswith(("_test.go", ".pb.go")):
                self._read(file.read_text(encoding="utf-8"))

    def qualified(self, name: str, within: str) -> str:
        """The import path and name of the type that the declaration of `within` calls `name`."""
        alias, _, bare = name.rpartition(".")
        return f"{self._imports[within][alias] if alias else self.path}.{bare}"

    def is_namespaced(self, kind: str) -> bool:
        above = reversed(self.text[: self.text.index(f"\ntype {kind} struct")].splitlines())
        return "// +genclient:nonNamespaced" not in takewhile(lambda line: not line or line.startswith("//"), above)

    def _read(self, text: str) -> None:
        self.text += text
        code = _COMMENT.sub("", text)
        self.code += code
        self.self_encoding.update(re.findall(r"(\w+)\) (?:Unm|M)arshalJSON\(", code))
        imports = {alias or path.rpartition("/")[2]: path for alias, path in _IMPORT.findall(code)}
        for name, body, target in _DECLARATION.findall(code):
            self._imports[name] = imports
            if target:
                self.aliases[name] = target
            else:
                self.structs[name] = [line for line in body.splitlines() if line.strip()]


class Table:
    """The kinds of client-go's scheme, and every struct that they reach."""

    def __init__(self, api: Path, machinery: Path) -> None:
        self._modules = {API: api, MACHINERY: machinery}
        self._package = cache(self._read_package)
        self._structs: dict[str, list[str]] = {}

    def lines(self) -> list[str]:
        folders = [file.parent for file in sorted(self._modules[API].glob("*/*/register.go"))]
        paths = [f"{API}/{f.parent.name}/{f.name}" for f in folders if f.parent.name not in NOT_IN_SCHEME]
        kinds = [line for path in paths for line in self._kinds(self._package(path))]
        return [*sorted(kinds), "", *(" ".join([name, *fields]) for name, fields in sorted(self._structs.items()))]

    def _read_package(self, path: str) -> Package:
        host, module, folder = path.split("/", 2)
        return Package(path, self._modules[f"{host}/{module}"] / folder)

    def _kinds(self, package: Package) -> Iterator[str]:
        (group,) = re.findall(r'^const GroupName = "(.*)"', package.text, re.MULTILINE)
        api_version = f"{group}/{package.path.rpartition('/')[2]}".removeprefix("/")
        releases = {(kind, event): f"{major}.{minor}" for kind, event, major, minor in _LIFECYCLE.findall(package.text)}
        registered = "".join(re.findall(r"AddKnownTypes\(\s*SchemeGroupVersion,([^)]*)\)", package.code))
        if not registered:
            raise SystemExit(f"cannot find the kinds that {package.path} registers")
        for kind in re.findall(r"&(\w+)\{\}", registered):
            # Lists and option types are registered too, but only a type with an ObjectMeta can be applied.
            if any(re.match(r"\s*\w+\.ObjectMeta\s", line) for line in package.structs.get(kind, ())):
                scope = "namespaced" if package.is_namespaced(kind) else "cluster"
                lifecycle = (releases.get((kind, event), "-") for event in ("Introduced", "Removed"))
                yield " ".join([api_version, kind, self._type(kind, package, kind), scope, *lifecycle])

    def _type(self, written: str, package: Package, within: str) -> str:
        if written == "[]byte":
            return "bytes"
        if written in PRIMITIVES:
            return written
        if wrapper := re.match(r"\*|\[\]|map\[[\w.]+\]", written):
            prefix = "{}" if wrapper[0].startswith("map") else wrapper[0]
            return prefix + self._type(written[wrapper.end() :], package, within)
        qualified = package.qualified(written, within)
        if qualified in SELF_ENCODING:
            return SELF_ENCODING[qualified]
        path, _, name = qualified.rpartition(".")
        home = self._package(path)
        if name in home.self_encoding:
            raise SystemExit(f"{qualified} writes its own JSON; add it to SELF_ENCODING and to model/go_scalars.py")
        if name in home.aliases:
            return self._type(home.aliases[name], home, name)
        struct = "/".join(qualified.split("/")[-2:])
        if struct not in self._structs:
            # The name is entered first, so that a struct which contains itself ends the recursion.
            self._structs[struct] = []
            self._structs[struct] = list(self._fields(home, name))
        return struct

    def _fields(self, package: Package, struct: str) -> Iterator[str]:
        for line in package.structs[struct]:
            if not (field := _FIELD.fullmatch(line)):
                raise SystemExit(f"cannot read this field of {package.path}.{struct}: {line.strip()}")
            name, *options = field[2].split(",")
            type = self._type(field[1], package, struct)
            if name:
                yield f"{name}{'?' * ('omitempty' in options)}{'!' * ('omitzero' in options)}:{type}"
            else:
                yield from self._structs[type]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("api", type=Path, help=f"the source of {API}")
    parser.add_argument("machinery", type=Path, help=f"the source of {MACHINERY}")
    folders = parser.parse_args()
    if not (folders.api / "core/v1/register.go").is_file():
        parser.error(f"{folders.api} is not the source of {API}")
    TABLE.write_text("\n".join(Table(folders.api, folders.machinery).lines()) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
