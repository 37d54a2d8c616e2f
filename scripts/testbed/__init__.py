"""Throwaway checkouts and clusters, which the tests, the demo and the benchmark share."""
