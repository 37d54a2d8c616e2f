"""The steps of a diff in their order: evaluate, compare, forecast, and report."""
