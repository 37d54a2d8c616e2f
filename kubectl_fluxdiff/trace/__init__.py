"""From an object up to its owners, its source and its file. What differs by kind is in `kinds/*/tracer.py`."""
