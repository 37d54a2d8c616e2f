"""The scratch cluster: a real API server that judges a change when there is no cluster to ask."""
