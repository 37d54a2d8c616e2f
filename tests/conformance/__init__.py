"""Scenarios, and the harness that lets Flux's real controllers judge our predictions for them."""
