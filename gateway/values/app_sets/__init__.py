"""Which generator parameters made an Application: Argo CD's ApplicationSet controller, run again."""

from gateway.values.app_sets.evaluation import Evaluation
from gateway.values.app_sets.evaluator import AppSetEvaluator
from gateway.values.app_sets.row_index import AppSetValues

__all__ = ["AppSetEvaluator", "AppSetValues", "Evaluation"]
