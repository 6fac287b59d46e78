"""The parts of benchmarks/host.py: the peers, the same forest in each one's format, and the clock."""
