"""A model as native code in this process."""

from watchybench.predictor.predictor import Predictor

__all__ = ["Predictor"]
