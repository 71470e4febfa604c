"""Finds the generator parameters that made an Application, by doing what Argo CD's ApplicationSet controller does."""

from gateway.values.app_sets.evaluation import Evaluation
from gateway.values.app_sets.evaluator import AppSetEvaluator
from gateway.values.app_sets.row_index import AppSetValues

__all__ = ["AppSetEvaluator", "AppSetValues", "Evaluation"]
