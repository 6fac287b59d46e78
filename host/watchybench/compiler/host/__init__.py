"""The techniques for a PC, where a mispredicted branch costs more than dozens of tests in a vector."""
