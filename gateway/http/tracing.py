"""OpenTelemetry: a span for each GraphQL request. Imported only with --otel, as it is an extra."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from gateway.http.telemetry import Tracer

_ATTRIBUTES = {
    "method": "http.request.method",
    "route": "http.route",
    "status": "http.response.status_code",
    "type": "graphql.operation.type",
    "operation": "graphql.operation.name",
}


@contextmanager
def exporting() -> Iterator[Tracer]:
    """Yield a tracer that exports spans. The standard OTEL_* variables set their destination and sampling."""
    resource = Resource.create({"service.name": "gitops-gateway"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("gateway")

    @contextmanager
    def traced(headers: Mapping[str, str], facts: dict[str, Any]) -> Iterator[None]:
        with tracer.start_as_current_span("graphql", propagate.extract(headers), trace.SpanKind.SERVER) as span:
            yield
            span.set_attributes({name: facts[fact] for fact, name in _ATTRIBUTES.items() if facts.get(fact)})

    try:
        yield traced
    finally:
        provider.shutdown()
