"""Modules for MicroPython: viper code over one table, or the C as a native module."""
