"""The work of `train`: it prepares a table, calls a training library, and judges and saves the result."""
