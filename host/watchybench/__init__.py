"""Compile decision forests to fast, exact C."""
