"""Data to try the methods on. Both sets are simulated."""

from invreg.datasets.mussels import simulate_mussels
from invreg.datasets.seo import load_seo

__all__ = ["load_seo", "simulate_mussels"]
