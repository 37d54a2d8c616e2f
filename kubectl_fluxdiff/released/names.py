"""Where the names of the first release are now. When you move or remove one of them, add it here."""

MOVED = {
    "adapters.git": {"sources.git_trees": "RevisionTree WorkingTree"},
    "adapters.trees": {"sources.trees": "Entry FolderTree Tree check_size read_file"},
    "cli.wiring": {"cli.subjects": "KUSTOMIZATION_WORDS", "released.wiring": "name_in"},
    "compare.baseline": {"released.baseline": "Baseline"},
    "compare.diff": {"released.diff": "Diff"},
    "compare.exposure": {"released.exposure": "present_exposure with_history"},
    "compare.helm.chart_labels": {"released.helm_objects": "fold_chart_labels"},
    "compare.helm.deployed_values": {"released.releases": "DeployedValues is_concealed"},
    "compare.helm.objects": {
        "released.helm_objects": "Side crd_outcomes object_outcomes reason_to_reinstall reinstalled"
    },
    "compare.helm.releases": {"released.releases": "Comparison ReleaseComparer"},
    "compare.ignored_fields": {"released.objects": "ignored_pointers"},
    "compare.live.apply": {"released.objects": "Applier Subject"},
    "compare.live.baseline": {"released.baseline": "ClusterBaseline"},
    "compare.outcome": {"released.objects": "skip_reason"},
    "compare.ownership": {"released.diff": "Ownership"},
    "compare.pruning": {"released.diff": "Pruner"},
    "compare.renderings": {"released.objects": "compare_renderings"},
    "compare.reporting": {"released.masking": "Exposure sanitize"},
    "compare.revision_baseline": {"released.baseline": "RevisionBaseline"},
    "discover.artifact_generator": {"sources.artifact_generator": "Generator"},
    "discover.assembled": {"sources.assembled": "AssembledTree"},
    "discover.catalog": {"released.catalog": "Catalog", "render.producer": "Value"},
    "discover.checkout": {"sources.checkout": "Checkout repository_of"},
    "discover.cluster_path": {"released.selection": "DECLARES_KUSTOMIZATION start_from_cluster_path"},
    "discover.fleet": {"released.fleet": "Fleet"},
    "discover.hashed_names": {"render.hashed_names": "adopt_names"},
    "discover.history": {"released.history": "History"},
    "discover.live_kustomizations": {
        "discover.live_owners": "first_of read_with_source",
        "released.live_kustomizations": "listed prefetch_inputs readable with_ancestors",
    },
    "discover.member": {"released.fleet": "Member"},
    "discover.releases": {"released.releases": "AT_ONCE release_inputs render_releases why_not_rendered"},
    "discover.selection": {"released.selection": "Query Selection"},
    "discover.sources": {"released.catalog": "Sources", "sources.resolver": "BOOTSTRAP_SOURCE Locations NotLocalError"},
    "discover.spec_check": {"render.spec_check": "check_spec"},
    "discover.variables": {"released.catalog": "variables_of"},
    "model.kustomization": {"model.owner": "inventory_of"},
    "render.artifact": {"sources.artifact": "Artifact IGNORE_FILE"},
    "render.helm.release": {"render.helm.inputs": "ReleaseInputs"},
    "render.ignore_rules": {
        "sources.ignore_rules": "DEFAULT_RANK Rule SPEC_RANK built_in_rule is_hidden matching parse_rules winner"
    },
    "render.labels": {"render.lists": "unpack"},
    "render.normalise": {
        "compare.normalise": "drop_undeclared is_typed normalise",
        "released.objects": "ADDED_STRUCTS",
    },
    "render.renderer": {"sources.resolver": "Target"},
    "sanitizer.masking": {"released.masking": "Evidence mask_pair secret_lines", "sanitizer.content": "Place place_of"},
    "trace.secrets": {"released.trace": "ChainSecrets"},
}
"""For each released module: the modules that hold its names now, each with those names."""

METHODS = {"cli.wiring": [("Wiring", "fleet", "released.wiring"), ("Wiring", "selection", "released.wiring")]}
"""For a module in `MOVED`: a class that is still there, a method that it has lost, and the module that has it now."""
