"""A forest, a profile and budgets become a plan."""
