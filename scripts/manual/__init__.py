"""The parts of the manual that are generated: `python -m scripts.manual` writes them."""
