"""What follows from the changes: what will stall, what is risky, and whose change it is.

- `stalls`, `provision`: references that nothing provides, and dependency cycles
- `admission`: with no cluster, what the server would refuse, by `schemas`, `served` and `immutable`
- `data_loss`, `in_use`, `privileges`, `restarts`: the risks, each marked on its object
- `causes`: against a cluster, the checkout or drift
"""
