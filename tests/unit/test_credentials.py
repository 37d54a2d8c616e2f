"""What is plainly a credential is hidden, and a reference to one is not."""

import json
import random

import pytest
import yaml

from kubectl_fluxdiff.kustomize.cache_policy import output_may_be_cached
from kubectl_fluxdiff.sanitizer.content import Evidence, mask_pair
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.support.documents import leaves, to_base64

CANARY = "canaryQ7x9canaryQ7x9"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": {"a": CANARY}}
KEY = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{CANARY}\n{CANARY}==\n-----END RSA PRIVATE KEY-----\n"
VARIABLE = {"env": [{"name": "DB_PASSWORD", "value": CANARY}]}
NAMES = ["password", "PGPASSWORD", "smtp.pass", "botToken", "client_secret", "SECRET_KEY", "apiKey", "secret"]
CREDENTIALS = [
    *({name: CANARY} for name in NAMES),
    {"password": {"value": CANARY}},
    {"passwords": [CANARY]},
    VARIABLE,
    {"resources": [SECRET]},
    {"secrets": {"app": {"stringData": {"a": CANARY}}}},
    {"patch": yaml.safe_dump(SECRET)},
    {"patch": json.dumps(SECRET)},
    {"patch": json.dumps({"inner": json.dumps(SECRET)})},
    {"patch": yaml.safe_dump(VARIABLE)},
    {"patch": f"- op: add\n  path: /data/a\n  value: {CANARY}\n", "target": {"kind": "Secret"}},
    {"patch": f"- op: add\n  path: /spec/values/auth/password\n  value: {CANARY}\n"},
    {"template": f"<<- range $i := inputs.all >>\n---\n{yaml.safe_dump(SECRET)}type: << $i >>\n<<- end >>\n"},
    {"template": f"<< if inputs.a >>\na: [\n<< end >>\n---\n{yaml.safe_dump(SECRET | VARIABLE)}"},
    {"file": f"# é\nauth:\n  password: |\n    {CANARY}\n  user: é\n"},
    {"file": f"a: b\n# password: {CANARY}\n"},
    {"file": f"[db]\npassword = two {CANARY}\n"},
    {"file": f"export API_TOKEN='{CANARY}'\nrun\n"},
    {"file": f"requirepass {CANARY}\nport 1\n"},
    {"file": f"<db>\n<password>{CANARY}</password>\n</db>"},
    {"args": [f"--db-password={CANARY}"]},
    {"args": ["--token", CANARY]},
    {"command": f"login --password {CANARY} --verbose"},
    {"dsn": f"Server=db;Password={CANARY};Port=1"},
    {"url": f"postgres://app:{CANARY}@db/shop"},
    {"url": f"redis://:{CANARY}@cache"},
    {"url": f"amqp://app:p@{CANARY}@queue"},
    {"url": f"https://bob:Zk3/{CANARY}@git.example.test/fleet"},
    {"url": f"https://{CANARY}@git.example.test/fleet"},
    {"url": f"https://example.test/feed?access_token={CANARY}&page=2"},
    {"url": f"https://hooks.slack.com/services/T0/B0/{CANARY}"},
    {"header": f"Bearer {CANARY}"},
    {"note": f"ghp_{CANARY}{CANARY}"},
    {"tls": KEY},
    {"file": json.dumps({"tls": KEY})},
]
REFERENCES = [
    {"existingSecret": "shop-login", "passwordKey": "db-password", "tokenTTL": "3600s", "secretName": "a1B2c3"},
    {"tlsSecret": "shop-tls", "imagePullSecret": "registry", "secret": "login-d5bkf76c9h", "auth": "basic"},
    {"secretKey": "username", "remoteRef": {"key": "shop"}},
    {"secretKeys": {"password": "db-password"}, "automountServiceAccountToken": "false", "maxTokens": 4096},
    {"password": "", "token": "${TOKEN}", "apiKey": "{{ .key }}", "passphrase": "$(PHRASE)", "psk": "<< inputs.a >>"},
    {"token": "/var/run/secrets/token", "password": "op://vault/item/field"},
    {"url": "postgres://app:${PASSWORD}@db", "git": "ssh://git@example.test/a", "image": "oci://r:5000/a@sha256:1"},
    {"valuesFrom": [{"kind": "Secret", "name": "login", "valuesKey": "password"}]},
    {"resources": [SECRET | {"data": {"a": "<< inputs.a | b64enc >>"}}]},
    {"file": 'TOKEN=$(cat /token)\ncurl -H "Authorization: Bearer $TOKEN"\npassword = os.environ["P"]\n'},
    {"url": "oci://registry.example.test:5000/app@sha256:0a1b", "other": "https://host:${PORT}/@scope/name"},
    {"file": "proxy_pass backend;\ntoken_url = https://example.test/token\n"},
    {"file": "mqtt:\n  password: !secret mqtt\n"},
    {"ca": "-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIU\n-----END CERTIFICATE-----\n"},
]


@pytest.mark.parametrize("spec", CREDENTIALS)
def test_a_credential_is_hidden_and_kept_out_of_the_cache(spec):
    assert "canary" not in json.dumps(hide_credentials(spec))
    assert not output_may_be_cached([yaml.safe_dump({"spec": spec})])


@pytest.mark.parametrize("spec", CREDENTIALS)
def test_a_changed_credential_shows_as_a_change(spec):
    other = json.loads(json.dumps(spec).replace("Q7x9", "Z8y1"))
    before, after = mask_pair(spec, other, Evidence([(spec, spec), (other, other)], KnownSecrets()))
    assert before != after and "canary" not in json.dumps([before, after])


@pytest.mark.parametrize("spec", REFERENCES)
def test_a_reference_stays_readable(spec):
    assert hide_credentials(spec) == spec


def test_only_the_credential_is_hidden_in_a_file_or_an_address():
    spec = {
        "file": f'db:\n  user: app\n  password: "{CANARY}"\n',
        "url": f"pg://app:{CANARY}@db/shop",
        "key": to_base64(KEY),
    }
    assert hide_credentials(spec) == {
        "file": 'db:\n  user: app\n  password: "***"\n',
        "url": "pg://***@db/shop",
        "key": "***",
    }


def test_a_credential_of_one_side_is_hidden_under_another_name_on_the_other():
    before, after = {"password": CANARY}, {"word": CANARY}
    assert mask_pair(before, after, Evidence([(after, after)], KnownSecrets()))[1] == {"word": "*** (after)"}


def test_a_field_that_is_secret_on_one_side_is_hidden_on_the_other():
    before, after = {"dsn": "old", "mode": "a"}, {"dsn": "new", "mode": "b"}
    twins = [(before, before | {"dsn": "***"}), (after, after)]
    assert mask_pair(before, after, Evidence(twins, KnownSecrets()))[1] == {"dsn": "*** (after)", "mode": "b"}


@pytest.mark.parametrize(
    "said",
    [
        f"cannot connect with password={CANARY} to db",
        f"bad values: map[password:{CANARY} user:app]",
        f'the server answered {{\\"token\\":\\"{CANARY}\\"}}',
        f"login failed, token: {CANARY} has expired",
        f'spec.password: Invalid value: "{CANARY}": too short',
        f"unable to clone 'https://ci:{CANARY}@git.example.test/fleet'",
        "rejected password: canary",
    ],
)
def test_a_credential_in_a_message_is_hidden(said):
    assert "canary" not in Gate(KnownSecrets()).message(said)


@pytest.mark.parametrize(
    "said",
    [
        "failed to get token: context deadline exceeded",
        "failed to fetch oauth token: 401 Unauthorized",
        'secret "db-login" not found',
        "Secret/shop/api-token: spec.data[0] is immutable",
        "the variable ${DB_PASSWORD} is not set",
        "DB_PASSWORD, API_TOKEN changed, values hidden",
        "could not read secret: flux-system/sops-age",
    ],
)
def test_a_message_about_a_credential_stays_readable(said):
    assert Gate(KnownSecrets()).message(said) == said


def test_hiding_keeps_the_lines_of_any_text():
    chance = random.Random(1)
    texts = [leaf for spec in CREDENTIALS for _, leaf in leaves(spec)]
    for _ in range(2000):
        pieces = [
            text[chance.randrange(len(text)) :] if chance.random() < 0.3 else text for text in chance.sample(texts, 3)
        ]
        text = chance.choice(["\n", "\r\n", " ", "\n  ", "\n---\n", "\udce9", "\u2028"]).join(pieces)
        assert hide_credentials({"file": text})["file"].count("\n") == text.count("\n")
