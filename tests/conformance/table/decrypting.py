"""SOPS: what the controller decrypts, what it refuses, and what it applies as ciphertext."""

from scripts.testbed.manifests import overlay, secret
from tests.conformance.scenario import NS, SOPS, ByHand, Encrypted, K, Scenario, kustomization
from tests.conformance.table.parts import KEEP, conf

SEED = {K + "ssa": "IfNotPresent"}
FROM_VARIABLES = {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}
DECRYPTS = KEEP | {"cluster/apps.yaml": kustomization(decryption=SOPS)}
LOGIN = secret("login", NS, {"password": "canary-aaa"})
COMMENTED = f"""\
apiVersion: v1
kind: Secret
metadata:
  name: login
  namespace: {NS}
stringData:
  # seal
  password: canary-aaa
"""


def generating(**inputs):
    return {"apps/kustomization.yaml": overlay(namespace=NS, secretGenerator=[{"name": "made", **inputs}])}


def seed_secret(token):
    made = secret("seed", NS, {"token": token})
    return made | {"metadata": made["metadata"] | {"labels": SEED}}


SCENARIOS = [
    Scenario(
        "a value is rotated",
        DECRYPTS | {"apps/login.yaml": Encrypted(LOGIN)},
        {"apps/login.yaml": Encrypted(secret("login", NS, {"password": "canary-bbb"}))},
        {"Secret/login": "configured"},
    ),
    Scenario(
        "a secret variable reaches another kind",
        {
            "cluster/apps.yaml": kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "login"}]}),
            "cluster/login.yaml": Encrypted(LOGIN),
            "apps/conf.yaml": conf(colour="${password^^}"),
        },
        {"cluster/login.yaml": Encrypted(secret("login", NS, {"password": "canary-bbb"}))},
        {"Secret/login": "configured", "ConfigMap/conf": "configured"},
    ),
    Scenario(
        "a generated Secret gets a new name with its new content",
        DECRYPTS | generating(envs=["a.env"]) | {"apps/a.env": Encrypted("TOKEN=canary-aaa\n", {})},
        {"apps/a.env": Encrypted("TOKEN=canary-bbb\n", {})},
        {"Secret/made-HASH (created)": "created", "Secret/made-HASH (deleted)": "deleted"},
    ),
    Scenario(
        "a generated Secret moves to another Kustomization",
        DECRYPTS | generating(envs=["a.env"]) | {"apps/a.env": Encrypted("TOKEN=canary-aaa\n", {})},
        {
            "cluster/apps.yaml": kustomization("renamed", path="./apps", decryption=SOPS),
            "apps/a.env": Encrypted("TOKEN=canary-aaa\n", {}),
        },
        {"Kustomization/apps": "deleted", "Kustomization/renamed": "created", "Secret/made-HASH (moved)": "moved"},
        keyless_says="only --decrypt shows its hashed name",
    ),
    Scenario(
        "objects that move, and are only created if absent, show neither their old secrets nor their new ones",
        DECRYPTS
        | {
            "cluster/apps.yaml": kustomization(decryption=SOPS, postBuild=FROM_VARIABLES),
            "cluster/infra.yaml": kustomization("infra", decryption=SOPS, postBuild=FROM_VARIABLES),
            "cluster/variables.yaml": Encrypted(secret("variables", NS, {"OLD": "canary-ccc", "NEW": "canary-ddd"})),
            "infra/.keep": "",
            "apps/secret.yaml": Encrypted(seed_secret("canary-aaa")),
            "apps/sealed.yaml": Encrypted(conf("sealed", "canary-eee", labels=SEED)),
            "apps/opened.yaml": Encrypted(conf("opened", "canary-fff", labels=SEED)),
            "apps/filled.yaml": [conf(name, "${OLD}", labels=SEED) for name in ("filled", "literal")],
        },
        dict.fromkeys(["apps/secret.yaml", "apps/sealed.yaml", "apps/opened.yaml", "apps/filled.yaml"])
        | {
            "infra/secret.yaml": Encrypted(seed_secret("canary-bbb")),
            "infra/sealed.yaml": Encrypted(conf("sealed", "canary-ggg", labels=SEED)),
            "infra/plain.yaml": [conf(name, "red", labels=SEED) for name in ("opened", "literal")],
            "infra/filled.yaml": conf("filled", "${NEW}", labels=SEED),
        },
        {"Secret/seed": "replaced"}
        | {f"ConfigMap/{name}": "replaced" for name in ("sealed", "opened", "filled", "literal")},
    ),
    Scenario(
        "another manager overwrote an encrypted value that could hold a variable",
        {
            "cluster/apps.yaml": kustomization(decryption=SOPS, postBuild={"substitute": {"A": "b"}}),
            "apps/conf.yaml": Encrypted(conf(colour="canary-aaa")),
        },
        {"apps/conf.txt": Encrypted("unused\n", {})},
        {"ConfigMap/conf": "configured"},
        drift=(ByHand("apply", conf(colour="red"), "autoscaler"),),
        keyless_says='"configured": 1',
    ),
    Scenario(
        "the Secret that holds the keys is missing",
        KEEP,
        {
            "cluster/apps.yaml": kustomization(decryption=SOPS | {"secretRef": {"name": "no-keys"}}),
            "apps/conf.yaml": conf(),
        },
        {"Kustomization/apps": "configured", "ConfigMap/conf": "created"},
        fails=True,
        says="no-keys",
    ),
    Scenario(
        "encrypted stringData is applied as ciphertext without spec.decryption",
        {"apps/login.yaml": LOGIN},
        {"apps/login.yaml": Encrypted(LOGIN)},
        {"Secret/login": "configured"},
        says="ciphertext",
    ),
    Scenario(
        "encrypted data is refused without spec.decryption",
        KEEP,
        {"apps/login.yaml": Encrypted(secret("login", NS, data={"password": "canary-aaa"}))},
        {"Secret/login": "failed"},
        fails=True,
    ),
    Scenario(
        "a value that a comment has encrypted stays ciphertext",
        DECRYPTS | {"apps/login.yaml": LOGIN},
        {"apps/login.yaml": Encrypted(COMMENTED, {"encrypted_comment_regex": "seal"})},
        {"Secret/login": "configured"},
        says="ciphertext",
    ),
    Scenario(
        "a value that a comment has left plain does not decrypt",
        DECRYPTS,
        {
            "apps/login.yaml": Encrypted(
                "".join(f"# plain\n{line}\n" if line[0] in "akm" else f"{line}\n" for line in COMMENTED.splitlines()),
                {"unencrypted_comment_regex": "plain"},
            )
        },
        {},
        fails=True,
    ),
    Scenario(
        "an encrypted patch spoils an encrypted Secret",
        DECRYPTS | {"apps/login.yaml": Encrypted(LOGIN), "apps/kustomization.yaml": overlay("login.yaml")},
        {
            "apps/patch.yaml": Encrypted(secret("login", NS, {"password": "canary-bbb"})),
            "apps/kustomization.yaml": overlay("login.yaml", patches=[{"path": "patch.yaml"}]),
        },
        {},
        fails=True,
    ),
    Scenario(
        "encrypted YAML under a key with no suffix fails",
        DECRYPTS,
        generating(files=["config=a.yaml"]) | {"apps/a.yaml": Encrypted({"token": "canary-aaa"}, {})},
        {},
        fails=True,
    ),
    Scenario(
        "nested YAML under a dotenv key fails",
        DECRYPTS,
        generating(files=["a.env=a.yaml"]) | {"apps/a.yaml": Encrypted({"db": {"token": "canary-aaa"}}, {})},
        {},
        fails=True,
    ),
    Scenario(
        "encrypted JSON under a key with no suffix fails",
        DECRYPTS,
        generating(files=["config=a.json"]) | {"apps/a.json": Encrypted('{"token": "canary-aaa"}', {})},
        {},
        fails=True,
    ),
    Scenario(
        "YAML under a JSON key is converted after the build",
        DECRYPTS,
        generating(files=["a.json=a.yaml"]) | {"apps/a.yaml": Encrypted({"token": "canary-aaa"}, {})},
        {"Secret/made-HASH (created)": "created"},
    ),
]
