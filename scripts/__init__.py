"""Development tooling: the test programs, a local cluster, the demo, the benchmark and the release build."""
