"""GraphQL over HTTP and WebSocket, the board, GraphiQL, health and metrics."""
