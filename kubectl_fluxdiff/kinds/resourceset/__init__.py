"""Rendering a ResourceSet as Flux Operator does.

- `producer`: what the engine sees
- `renderer`: `gather` reads, and `render` is pure
- `providers`: each provider's input sets, and the input sets that they combine into
- `marking`, `expansion`, `manifests`, `masking`: the templates run, and their output becomes objects with twins
- `references`: the annotations that take data from a ConfigMap or Secret
"""
