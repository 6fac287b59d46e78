"""The study's tables, and the models trained on them. `catalog` is light; `recipe` needs NumPy and pandas."""
