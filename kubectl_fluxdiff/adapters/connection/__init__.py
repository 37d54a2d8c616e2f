"""Reaching the API server as kubectl does."""
