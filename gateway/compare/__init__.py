"""How a later state differs from an earlier one. The two may be of different apps, planes and kinds of source."""

from gateway.compare.comparer import Comparer
from gateway.compare.comparison import Comparison

__all__ = ["Comparer", "Comparison"]
