"""`split` on a Kustomization of 70 services, with the real controllers following the steps that it prints."""

from scripts.testbed.manifests import config_map, deployment, namespace, overlay, secret
from tests.conformance.judge import Events, entries
from tests.conformance.observing import label, observe
from tests.conformance.scenario import NS, SOPS, Encrypted, Scenario, kustomization

SERVICES = [f"service{number:02}" for number in range(70)]
DAMAGED = SERVICES[33]
_SHARED = f"{NS}-shop"


def _services(image):
    return {
        f"apps/{name}/all.yaml": [deployment(name, _SHARED, image=image), config_map(name, _SHARED)]
        for name in SERVICES
    }


def scenario(*flags):
    """Each service has a SOPS file, and all share a Namespace. `flags` are those of `split`."""
    files = _services("example.test/app:1") | {
        "cluster/apps.yaml": kustomization(decryption=SOPS),
        "apps/namespace.yaml": namespace(_SHARED),
        "apps/kustomization.yaml": overlay("namespace.yaml", *SERVICES),
    }
    for name in SERVICES:
        files[f"apps/{name}/secret.yaml"] = Encrypted(secret(name, _SHARED, {"token": "canary"}))
        files[f"apps/{name}/kustomization.yaml"] = overlay("all.yaml", "secret.yaml")
    # The harness drives only the kinds that a scenario mentions.
    mention = "fluxcd.controlplane.io resourceset" * bool(flags)
    return Scenario(" ".join(("split", *flags)), files, {}, flags=flags, says=mention)


def disagreements(stage, flux):
    def merge(files):
        stage.write_files(files)
        stage.commit()
        flux.merge()

    def applications():
        return {key: obj for key, obj in observe(stage).items() if _SHARED.replace(NS, stage.namespace) in key}

    stage.prepare_cluster()
    stage.write_files(stage.scenario.files)
    stage.commit()
    flux.bootstrap()
    first = applications()
    assert len(first) == 3 * len(SERVICES) + 1, flux.not_ready()
    split = stage.run("split", "ks", "apps", "-n", stage.namespace, *stage.scenario.flags)
    assert split.code == 0, split

    merge({"cluster/apps.yaml": kustomization(decryption=SOPS, prune=False, deletionPolicy="Orphan", suspend=True)})
    stage.write("cluster/apps.yaml", split.stdout)
    predicted = entries(stage.diff("-n", stage.namespace))
    yield from (f"{label(key)} is not shown as moved" for key in first if predicted[key]["action"] != "moved")
    merge({})
    handed_over = Events(first, applications(), flux.not_ready())
    yield from (f"{label(key)} is {event}" for key in first if (event := handed_over.of(key)) != "configured")
    yield from (f"{name} is not Ready: {why}" for name, why in handed_over.not_ready.items())

    stage.edit(f"apps/{DAMAGED}/secret.yaml", "ENC[AES256_GCM,data:", "ENC[AES256_GCM,data:AAAA")
    merge(_services("example.test/app:2"))
    later = Events(handed_over.after, applications(), flux.not_ready())
    held_up = [key[3] for key in first if key[1] == "Deployment" and later.of(key) != "configured"]
    if held_up != [DAMAGED] or list(later.not_ready) != [f"Kustomization/apps-{DAMAGED}"]:
        yield f"one damaged file holds up {held_up}, and not Ready are {list(later.not_ready)}"
