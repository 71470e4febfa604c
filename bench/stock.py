"""The baseline: the same schema and store under Strawberry's own server, with an awaited loader for each join.

Takes the arguments of `gitops-gateway`.
"""

from strawberry.asgi import GraphQL

from gateway.cli.main import main
from gateway.graph.context import Context
from gateway.graph.loaders import Loaders
from gateway.graph.schema import schema
from gateway.render.state import AppState
from gateway.startup import server


class _AlwaysAwaited(Loaders):
    def declaration(self, app):
        return self._load("declaration", self._joins.declarations, AppState.compared(app))

    def app_set_values(self, app):
        return self._load("app_set_values", self._app_set_values, app)


def _stock_application(fleet, admission, tasks, **options):
    class Stock(GraphQL):
        async def get_context(self, request, response):
            context = Context(admission.engine._services, None)
            context.loaders = _AlwaysAwaited(context.search, context.batches, context._manifests)
            return context

    stock, usual = Stock(schema), _usual_application(fleet, admission, tasks, **options)

    async def application(scope, receive, send):
        await (stock if scope["path"] == "/graphql" else usual)(scope, receive, send)

    return application


if __name__ == "__main__":
    _usual_application, server.make_application = server.make_application, _stock_application
    main()
