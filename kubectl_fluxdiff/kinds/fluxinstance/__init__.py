"""Flux Operator's FluxInstance."""
