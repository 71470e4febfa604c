"""Does what Argo CD's ApplicationSet controller does, to find an Application's parameters or to generate it whole."""

from gateway.app_sets.evaluation import Evaluation
from gateway.app_sets.generation import GeneratedApp, Generation
from gateway.app_sets.pins import Pin
from gateway.app_sets.row_index import AppSetValues

__all__ = ["AppSetValues", "Evaluation", "GeneratedApp", "Generation", "Pin"]
