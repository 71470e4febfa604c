"""The commands for people and pipelines. They are clients of the public schema, and only `local` loads the server."""
