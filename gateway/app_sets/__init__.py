"""Finds the generator parameters that made an Application, by doing what Argo CD's ApplicationSet controller does."""

from gateway.app_sets.evaluation import Evaluation
from gateway.app_sets.row_index import AppSetValues

__all__ = ["AppSetValues", "Evaluation"]
