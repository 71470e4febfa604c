"""Runs the syntax tree that gotpl parses.

gotpl's own executor drops a missing value from a pipe, lets `.name.format` reach Python's methods, and does not count
calls between templates. Here a missing value is None, as it is Go's invalid value.
"""

from dataclasses import dataclass, replace
from typing import Any

from gotpl import TemplateSyntaxError
from gotpl.funcs.sprig.semver import Version
from gotpl.parse import nodes
from gotpl.parse.parser import parse_template
from gotpl.runtime.values import number_value

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.parameters import UNKNOWN, Parameters, StringMap, UnknownValueError, may_have_unknown_key
from gateway.app_sets.templates.argocd_functions import go_text
from gateway.app_sets.templates.functions import NAMES, charge_for_values, function
from gateway.app_sets.templates.partial_text import PartialText, UnknownSpan, joined
from gateway.errors import InvalidSourceData, LimitExceeded

_VERSION_FIELDS = {"Major", "Minor", "Patch", "Prerelease", "Metadata", "Original"}
_MAX_CALL_DEPTH = 50


@dataclass(slots=True)
class _Variable:
    name: str
    value: Any


class GoTemplate:
    def __init__(self, source: str) -> None:
        try:
            parsed = parse_template(source, name="base", functions=NAMES)
        except TemplateSyntaxError as error:
            raise InvalidSourceData(f"line {error.line}: bad template syntax, or an undefined function") from None
        except RecursionError:
            raise LimitExceeded("the template is nested too deeply") from None
        self._body = parsed.root.nodes
        self._definitions = {definition.name: definition.body for definition in parsed.definitions}

    def render(self, parameters: Parameters, missing_key: str, budget: StepBudget, partial: bool) -> PartialText:
        """Render the template. Each top-level action that cannot be known leaves an UnknownSpan."""
        run = _Run(self._definitions, missing_key, budget, partial, [_Variable("$", parameters)], [])
        for node in self._body:
            written, declared = len(run.output), len(run.variables)
            try:
                run.step(node, parameters)
            except UnknownValueError as unknowable:
                del run.output[written:], run.variables[declared:]
                run.emit_unknown(node, unknowable.cause)
            except RecursionError:
                raise LimitExceeded("the template or its values are nested too deeply") from None
            except (ValueError, OverflowError):
                raise InvalidSourceData("it holds a number or a text that Go cannot represent") from None
        return joined(run.output)


def _printed_parameter(node: nodes.TemplateNode) -> tuple[str, ...] | None:
    """Return the path of the parameter that an action prints unchanged, if it does."""
    match node:
        case nodes.ActionNode(pipeline=nodes.PipeNode(commands=[nodes.CommandNode(arguments=arguments)])):
            match arguments:
                case [nodes.FieldNode(fields=fields)]:
                    return fields
                case [nodes.IdentifierNode(name="index"), nodes.FieldNode() | nodes.DotNode() as start, *keys]:
                    texts = [key.value for key in keys if isinstance(key, nodes.StringNode)]
                    return (*getattr(start, "fields", ()), *texts) if len(texts) == len(keys) else None
    return None


@dataclass(slots=True)
class _Run:
    definitions: dict[str, nodes.ListNode]
    missing_key: str
    budget: StepBudget
    partial: bool
    variables: list[_Variable]  # innermost last
    output: list[str | UnknownSpan]
    depth: int = 0
    cause: str | None = None  # why variables became unknown

    def emit_unknown(self, node: nodes.TemplateNode, cause: str | None) -> None:
        self.cause = cause = cause or self.cause
        if isinstance(node, nodes.ActionNode) and node.pipeline.declarations:
            self._bind(node.pipeline, UNKNOWN)
            return
        self.output.append(UnknownSpan(_printed_parameter(node), cause))
        if not isinstance(node, nodes.ActionNode):  # a block may have assigned to any of them
            for variable in self.variables[1:]:
                variable.value = UNKNOWN

    def step(self, node: Any, dot: Any) -> type | None:
        """Run one node, and return BreakNode or ContinueNode if one was met."""
        kind = type(node)
        if kind is nodes.TextNode:
            self.budget.spend(1 + len(node.text) // 64)
            self.output.append(node.text)
        elif kind is nodes.ActionNode:
            value = self._pipeline(node.pipeline, dot)
            if not node.pipeline.declarations:
                charge_for_values(self.budget, (value,))
                self.output.append("<no value>" if value is None else go_text(value))
        elif kind is nodes.IfNode or kind is nodes.WithNode:
            declared = len(self.variables)
            if value := self._pipeline(node.pipeline, dot):
                jump = self._block(node.body, value if kind is nodes.WithNode else dot)
            else:
                jump = self._block(node.else_body, dot)
            del self.variables[declared:]
            return jump
        elif kind is nodes.RangeNode:
            return self._range(node, dot)
        elif kind is nodes.BreakNode or kind is nodes.ContinueNode:
            return kind
        else:
            self._call_template(node, dot)
        return None

    def _block(self, body: nodes.ListNode | None, dot: Any) -> type | None:
        self.budget.spend(2)
        for node in body.nodes if body else ():
            if jump := self.step(node, dot):
                return jump
        return None

    def _range(self, node: nodes.RangeNode, dot: Any) -> type | None:
        outer = len(self.variables)
        value, names = self._pipeline(node.pipeline, dot), node.pipeline.declarations
        if isinstance(value, dict):
            if may_have_unknown_key(value, getattr(value, "prefix", "")):
                raise UnknownValueError
            self.budget.spend(len(value) // 2)
            items: Any = sorted(value.items())
        elif isinstance(value, list) or value is None:
            items = enumerate(value or ())
        elif type(value) is int:
            items = enumerate(range(value))
        else:
            raise InvalidSourceData("range was given a value that is not a list or a map")
        inner, jump = len(self.variables), None
        for key, item in items:
            if item is UNKNOWN:
                raise UnknownValueError
            for name, bound in zip(reversed(names), (item, key), strict=False):
                self._variable(name.name).value = bound
            stop = self._block(node.body, item) is nodes.BreakNode
            del self.variables[inner:]
            if stop:
                break
        if not value:
            jump = self._block(node.else_body, dot)
        del self.variables[outer:]
        return jump

    def _call_template(self, node: nodes.TemplateCallNode | nodes.BlockNode, dot: Any) -> None:
        body = self.definitions.get(node.name) or getattr(node, "body", None)
        if body is None:
            raise InvalidSourceData("it calls a template that is not defined")
        if self.depth >= _MAX_CALL_DEPTH:
            raise self.budget.limit_error(f"templates call each other more than {_MAX_CALL_DEPTH} deep")
        self.budget.spend(5)
        dot = self._pipeline(node.pipeline, dot) if node.pipeline else None
        replace(self, variables=[_Variable("$", dot)], depth=self.depth + 1)._block(body, dot)

    def _variable(self, name: str) -> _Variable:
        self.budget.spend(len(self.variables) // 16)
        for variable in reversed(self.variables):
            if variable.name == name:
                return variable
        raise InvalidSourceData("it uses a variable that is not defined")

    def _bind(self, pipeline: nodes.PipeNode, value: Any) -> None:
        for declared in pipeline.declarations:
            if pipeline.is_assignment:
                self._variable(declared.name).value = value
            else:
                self.variables.append(_Variable(declared.name, value))

    def _pipeline(self, pipeline: nodes.PipeNode, dot: Any) -> Any:
        piped: list[Any] = []
        for command in pipeline.commands:
            self.budget.spend(1 + len(command.arguments))
            first, *rest = command.arguments
            if type(first) is not nodes.IdentifierNode:
                if rest or piped or type(first) is nodes.NilNode:
                    raise InvalidSourceData("it calls something that is not a function")
                piped = [self._term(first, dot)]
            elif first.name in ("and", "or"):
                piped = [self._logical(first.name == "or", rest, piped, dot)]
            else:
                arguments = [self._term(term, dot) for term in rest] + piped
                piped = [function(first.name)(self.budget, arguments, self.partial)]
        if pipeline.declarations:
            self._bind(pipeline, piped[0])
        return piped[0]

    def _logical(self, stop_at: bool, terms: list[nodes.TermNode], piped: list[Any], dot: Any) -> Any:
        value = None
        for term in terms:
            value = self._term(term, dot)
            if bool(value) == stop_at:
                return value
        return piped[0] if piped else value

    def _term(self, term: Any, dot: Any) -> Any:
        kind = type(term)
        if kind is nodes.FieldNode:
            return self._fields(dot, term.fields)
        if kind is nodes.StringNode or kind is nodes.BoolNode:
            return term.value
        if kind is nodes.VariableNode:
            return self._fields(self._variable(term.name).value, term.fields)
        if kind is nodes.DotNode:
            return dot
        if kind is nodes.ParenthesizedNode:
            return self._fields(self._pipeline(term.pipeline, dot), term.fields)
        if kind is nodes.IdentifierNode:
            return function(term.name)(self.budget, [], self.partial)
        if kind is nodes.CharacterNode:
            return ord(term.value)
        if kind is nodes.NilNode:
            return None
        digits = term.text.lstrip("+-").lower()
        if digits.startswith("0x") and "p" not in digits:  # gotpl takes a hexadecimal e for an exponent
            return int(term.text, 16)
        return number_value(term.text, is_complex=kind is nodes.ComplexNode)

    def _fields(self, value: Any, fields: tuple[str, ...]) -> Any:
        for position, field in enumerate(fields):
            if isinstance(value, dict):
                if field in value:
                    value = value[field]
                elif may_have_unknown_key(value, field):
                    raise UnknownValueError
                elif self.missing_key == "error":
                    raise InvalidSourceData(f"no parameter is called {field}, and missingkey=error is set")
                elif self.missing_key == "zero":
                    value = "" if type(value) is StringMap else None
                else:
                    return None
            elif value is UNKNOWN:
                break
            elif value is None and position == 0 and self.missing_key != "error":
                return None
            elif isinstance(value, Version) and field in _VERSION_FIELDS:
                value = getattr(value, field)
                value = value() if callable(value) else value
            else:
                raise InvalidSourceData(f"it reads .{field} of a value that is not a map")
        if value is UNKNOWN:
            raise UnknownValueError
        return value
