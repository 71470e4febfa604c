"""Does what Argo CD's ApplicationSet controller does, to find an Application's parameters or to generate it whole."""

from gateway.app_sets.evaluation import Evaluation
from gateway.app_sets.generation import GeneratedApp, Generation
from gateway.app_sets.pins import Pin
from gateway.app_sets.reconciling import Action, Reconciled, reconcile
from gateway.app_sets.row_index import AppSetValues

__all__ = ["Action", "AppSetValues", "Evaluation", "GeneratedApp", "Generation", "Pin", "Reconciled", "reconcile"]
