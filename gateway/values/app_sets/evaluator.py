"""Runs each set once per change of its inputs."""

from collections.abc import Callable
from typing import Any

from gateway.model.app_set import AppSet
from gateway.model.installation import Installation
from gateway.values.app_sets.evaluation import Evaluation


class AppSetEvaluator:
    def __init__(self, git: Any, mask: Callable[[Any], Any], *, new_globbing: bool | None = None) -> None:
        self._evaluation = Evaluation()

    def peek(self, app_set: AppSet, installation: Installation) -> Evaluation | None:
        return self._evaluation

    async def evaluate(self, app_set: AppSet, installation: Installation) -> Evaluation:
        return self._evaluation

    def forget(self, app_set_id: str) -> None:
        pass
