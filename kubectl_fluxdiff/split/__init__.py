"""Turning one Kustomization of many applications into a Kustomization for each.

- `applications`: which folders those are
- `specs`: the new Kustomizations, or the ResourceSet that makes them
- `proof`: that they render the same objects
- `splitting`: the entrance, and the steps of the hand-over
"""
