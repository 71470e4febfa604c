"""Lists the functions that a template may call. Each call is type-checked as in Go, and charged before it runs."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from gotpl.funcs.sprig import generic_func_map
from gotpl.runtime.results import unwrap_function_result
from gotpl.runtime.sync_vm import _builtin_functions

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.parameters import UNKNOWN, PartialMap, StringMap, UnknownValueError
from gateway.app_sets.templates import argocd_functions, regexes
from gateway.errors import InvalidSourceData, LimitExceeded

Function = Callable[[StepBudget, list[Any], bool], Any]


def _names(text: str) -> frozenset[str]:
    """List the names in `text`, each also with the prefix `must`."""
    return frozenset(twin for name in text.split() for twin in (name, f"must{name[0].upper()}{name[1:]}"))


_REMOVED = {"env", "expandenv", "getHostByName", "call"}
_NEVER_RUN = {
    "whose result is random": _names(
        "randAlpha randAlphaNum randAscii randBytes randInt randNumeric shuffle uuidv4 bcrypt htpasswd encryptAES "
        "genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey"
    ),
    "which depends on the controller's clock or time zone": _names(
        "now ago date dateInZone date_in_zone htmlDate htmlDateInZone toDate dateModify date_modify"
    ),
    "which the gateway does not run, as it handles keys": _names("derivePassword buildCustomCert"),
}
MUTATORS = _names("set unset merge mergeOverwrite")
# These never look inside the items of their arguments.
_SHALLOW = _names(
    "index len not eq ne lt le gt ge default empty coalesce ternary all any kindIs kindOf typeIs typeOf list tuple "
    "dict get set unset hasKey dig pick omit pluck keys values first last rest initial append push prepend concat "
    "reverse slice"
)
# These handle text at the speed of C; the others go through it character by character.
_QUICK_WITH_TEXT = _names(
    "toJson toRawJson toPrettyJson fromJson toYaml toString print println cat indent nindent repeat replace trunc "
    "substr contains hasPrefix hasSuffix trimPrefix trimSuffix b64enc b64dec sha1sum sha256sum sha512sum join "
    "deepCopy merge mergeOverwrite has"
)
_ORDER_KEEPING = _names("uniq without compact")
_INDIFFERENT_TO_ORDER = _names("sortAlpha len has empty not") | _ORDER_KEEPING
_SHUFFLED = "it uses the order of keys or values, which is random"


class Unordered(list[Any]):
    """The result of `keys` or `values`, whose order Go leaves to chance."""


def charge_for_values(
    budget: StepBudget, values: Sequence[Any], characters_per_step: int = 16, *, in_order: bool = True
) -> int:
    """Charge the budget for walking `values`, which also ends a cycle. Returns their size in characters."""
    pending, size = list(values), 0
    while pending:
        value = pending.pop()
        if type(value) is str:
            size += len(value)
            budget.spend(1 + len(value) // characters_per_step)
        elif type(value) is float:
            budget.spend(8)  # slow to print
        elif value is UNKNOWN or type(value) is PartialMap:
            raise UnknownValueError
        elif type(value) is Unordered and in_order:
            raise UnknownValueError(_SHUFFLED)
        elif isinstance(value, dict | list):
            budget.spend(2 + 2 * len(value))
            size += 8 * len(value)
            pending += value
            pending += value.values() if isinstance(value, dict) else ()
    return size


def _printf_size(size: int, layout: str, *values: Any) -> int:
    widths = sum(int(width[:12]) for width in re.findall(r"%[-+# 0]*+(?:\[\d+\])?(\d*+)", layout) if width)
    widths += sum(int(precision[:12]) for precision in re.findall(r"%[^%a-zA-Z.]*+\.(?:\[\d+\])?(\d+)", layout))
    if "*" in layout:
        widths += layout.count("*") * max((abs(value) for value in values if type(value) is int), default=0)
    padded_items = size if any(isinstance(value, dict | list) for value in values) else 1
    return widths * padded_items + 16 * size * layout.count("[") + 64 * layout.count("%")


def _seq_size(size: int, *bounds: int) -> int:
    step = bounds[1] if len(bounds) == 3 else 1
    return 16 * (abs(bounds[-1] - (bounds[0] if len(bounds) > 1 else 1)) // (abs(step) or 1)) if bounds else 0


def _indented_size(size: int, spaces: int, text: str) -> int:
    return spaces * (1 + text.count("\n"))


# Estimates the work of functions whose output can far exceed their input, in characters. Sixteen make a step.
_GROWTH: dict[str, Callable[..., int]] = {
    "repeat": lambda size, count, text: count * len(text),
    "indent": _indented_size,
    "nindent": _indented_size,
    "replace": lambda size, old, new, text: text.count(old) * len(new),
    "join": lambda size, separator, items: len(separator) * len(items) if isinstance(items, list) else 0,
    "wrapWith": lambda size, width, separator, text: len(separator) * len(text),
    "trimAll": lambda size, cutset, text: len(cutset) * len(text) // 100,
    "trimall": lambda size, cutset, text: len(cutset) * len(text) // 100,
    "until": lambda size, count: 4 * abs(count),
    "untilStep": lambda size, start, stop, step: 4 * max(0, (stop - start) // step) if step else 0,
    "seq": _seq_size,
    **dict.fromkeys(("fromYaml", "fromYamlArray"), lambda size, text: 400 + 16 * size),
    **dict.fromkeys(("snakecase", "kebabcase", "camelcase", "swapcase"), lambda size, text: 32 * size),
    "printf": _printf_size,
    **dict.fromkeys(_names("uniq"), lambda size, items: size * len(items)),
    **dict.fromkeys(_names("without"), lambda size, items, *dropped: 2 * size * len(dropped)),
    **dict.fromkeys(("toYaml", "toPrettyJson", "mustToPrettyJson"), lambda size, value: 4 * size),
    **dict.fromkeys(("semver", "semverCompare"), lambda size, *texts: 1000 + size * size),
}
_RETYPED: dict[str, Callable[[Any], Any]] = {
    "split": StringMap,
    "splitn": StringMap,
    **dict.fromkeys(("keys", "values"), lambda items: Unordered(items) if len(items) > 1 else items),
}
_ALL: dict[str, Callable[..., Any]] = {
    name: function
    for name, function in {
        **_builtin_functions("go"),
        **generic_func_map(),
        **regexes.FUNCTIONS,
        **argocd_functions.FUNCTIONS,
    }.items()
    if name not in _REMOVED
}
NAMES = frozenset(_ALL)
_CHECKED_TYPES = {"str": str, "int": int, "bool": bool, "dict": dict}


def _checked_type(parameter: inspect.Parameter) -> type | None:
    annotation = parameter.annotation
    name = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    return _CHECKED_TYPES.get(name.partition("[")[0])


@cache
def function(name: str) -> Function:
    """Look up a function. It takes the budget, the arguments, and whether some parameters are unknown.

    Its errors quote no value.
    """
    target = _ALL[name]
    never_run = next((f"it calls {name}, {why}" for why, names in _NEVER_RUN.items() if name in names), None)
    declared = [item for item in inspect.signature(target).parameters.values() if item.kind != item.KEYWORD_ONLY]
    takes_budget = bool(declared) and declared[0].annotation is StepBudget
    from_template = declared[1:] if takes_budget else declared
    types = [_checked_type(parameter) for parameter in from_template] or [None]
    shallow = name in _SHALLOW
    growth = _GROWTH.get(name)
    retyped = _RETYPED.get(name)
    characters_per_step = 32 if name in _QUICK_WITH_TEXT else 2

    def call(budget: StepBudget, arguments: list[Any], partial: bool) -> Any:
        if never_run:
            raise UnknownValueError(never_run)
        steps = 3 if shallow else 8
        for position, argument in enumerate(arguments):
            wanted, given = types[min(position, len(types) - 1)], type(argument)
            if wanted is dict and argument is None:
                arguments[position] = {}
            elif wanted and given is not wanted and given is not PartialMap:
                raise InvalidSourceData(f"argument {position + 1} of {name} is missing or of the wrong type")
            elif given is Unordered and name not in _INDIFFERENT_TO_ORDER:
                raise UnknownValueError(_SHUFFLED)
            steps += 1 + (len(argument) // 32 if isinstance(argument, list | dict | str) else 0)
        budget.spend(steps)
        size = 0
        if not shallow or (partial and name != "index"):
            size = charge_for_values(budget, arguments, characters_per_step, in_order=name not in _INDIFFERENT_TO_ORDER)
        elif name == "dict":
            charge_for_values(budget, arguments[::2])  # it prints its keys
        try:
            if growth:
                budget.spend(max(0, growth(size, *arguments)) // 16)
            result: Any = unwrap_function_result(target(budget, *arguments) if takes_budget else target(*arguments))
        except (UnknownValueError, LimitExceeded):
            raise
        except InvalidSourceData as error:  # the YAML reader's, which quotes nothing
            raise InvalidSourceData(f"the function {name} failed on {error}") from None
        except Exception:
            raise InvalidSourceData(f"the function {name} failed") from None
        if name in _ORDER_KEEPING and type(arguments[0]) is Unordered:
            return Unordered(result)
        return retyped(result) if retyped else result

    return call
