"""A planted secret: its value, what transforms it, and the field that it lands in."""

import base64
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from scripts.testbed.manifests import config_map, deployment, encoded, secret

PUBLIC = "public"


@dataclass(frozen=True)
class Transform:
    written: str
    """As the checkout spells it."""
    apply: Callable[[str], str]


LITERAL = Transform(PUBLIC, lambda _: PUBLIC)
AS_IT_IS = [Transform("", str)]
IN_BASE64 = [Transform("", encoded)]
SUBSTITUTIONS = [
    Transform("${V}", str),
    Transform("${V^^}", str.upper),
    Transform("${V:1:10}", lambda value: value[1:11]),
    Transform("${V#?}", lambda value: value[1:]),
    Transform("${V//-/0}", lambda value: value.replace("-", "0")),
    Transform("${UNSET:=${V}}", str),
]
PIPELINES = [
    Transform("{{ $v }}", str),
    Transform("{{ $v | upper }}", str.upper),
    Transform("{{ $v | trunc 10 }}", lambda value: value[:10]),
    Transform("{{ $v | b64enc }}", encoded),
    Transform('{{ print "u:" $v | b64enc }}', lambda value: encoded(f"u:{value}")),
    Transform("{{ $v | b32enc }}", lambda value: base64.b32encode(value.encode()).decode()),
    Transform("{{ $v | sha256sum }}", lambda value: hashlib.sha256(value.encode()).hexdigest()),
    Transform('{{ splitList "" $v | reverse | join "" }}', lambda value: value[::-1]),
]


@dataclass(frozen=True)
class Place:
    name: str
    build: Callable[[str, str, str], dict]
    """From a name, a namespace and the text, to an object."""
    encrypted: str = ""
    """The key under which SOPS encrypts it, if SOPS can."""
    pattern: str = ".*"
    """The text that the server accepts there."""
    identifies: bool = False
    """A diff is of no use without it, so it is hidden only where something shows it to be secret."""

    def accepts(self, text):
        return re.fullmatch(self.pattern, text) is not None


def _container(name, namespace, **fields):
    workload = deployment(name, namespace)
    workload["spec"]["template"]["spec"]["containers"][0] |= fields
    return workload


_NAME = "[a-z][a-z0-9-]{0,30}[a-z0-9]"
VALUE = Place("a value", lambda name, ns, text: config_map(name, ns, {"dsn": text}), "data")
IN_SECRET = Place("a Secret", lambda name, ns, text: secret(name, ns, {"dsn": text}), "stringData")
ENCRYPTABLE = [
    VALUE,
    Place("a URL", lambda name, ns, text: config_map(name, ns, {"dsn": f"pg://u:{text}@db"}), "data"),
    Place("a file", lambda name, ns, text: config_map(name, ns, {"ini": f"mode = a\npass = {text}\n"}), "data"),
    Place("a variable", lambda name, ns, text: deployment(name, ns, env={"DSN": text}), "value"),
    Place("an argument", lambda name, ns, text: _container(name, ns, args=["serve", f"--dsn={text}"]), "args"),
    Place("an annotation", lambda name, ns, text: config_map(name, ns, annotations={"note": text}), "note"),
]
ANYWHERE = [
    *ENCRYPTABLE,
    Place("a label", lambda name, ns, text: config_map(name, ns, labels={"tier": text}), pattern=_NAME),
    Place("an image", lambda name, ns, text: deployment(name, ns, image=f"app:{text}"), identifies=True),
    Place("a key", lambda name, ns, text: config_map(name, ns, {text: "set"}), pattern=_NAME, identifies=True),
    Place("a name", lambda name, ns, text: config_map(f"{name}-{text}", ns), pattern=_NAME, identifies=True),
]
OWNERS_NAME = Place("its owner's name", lambda name, ns, _: config_map(name, ns), pattern=_NAME, identifies=True)
REFUSED = [
    Place("a bad label", lambda name, ns, text: config_map(name, ns, labels={"tier": f"{text}!"}), "tier"),
    Place("a bad policy", lambda name, ns, text: _container(name, ns, imagePullPolicy=text), "imagePullPolicy"),
]


@dataclass(frozen=True)
class Plant:
    name: str
    """Of its objects and folders."""
    owner: str
    """The name of its Kustomization and its HelmRelease."""
    namespace: str
    secret: str
    transform: Transform
    place: Place
    colour: str = "blue"
    """A public annotation, which every merge edits so that the object is printed."""

    @property
    def text(self):
        return self.transform.apply(self.secret)

    def holder(self, text):
        obj = self.place.build(self.name, self.namespace, text)
        obj["metadata"].setdefault("annotations", {})["colour"] = self.colour
        return obj

    @property
    def written(self):
        """The object as the checkout spells it, where an expression fills the field."""
        return self.holder(self.transform.written)

    @property
    def result(self):
        """The object as the controller applies it."""
        return self.holder(self.text)


def new_secret(chance):
    """One in five is short. The hyphen keeps even a short one from turning up in ciphertext by chance."""
    lengths = (2, 2) if chance.random() < 0.2 else (6, 9)
    return "-".join("".join(chance.choices("ghjkqvwxz", k=length)) for length in lengths)
