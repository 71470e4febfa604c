"""The script that evaluates Jsonnet, in a process of its own. It can import only the standard library and gojsonnet.

Its arguments are gojsonnet's module file and a request, which `Jsonnet.evaluate` writes. It prints the reply as JSON.
"""

import importlib.util
import json
import os
import sys
from typing import Any, NoReturn


def _load(path: str) -> Any:
    spec = importlib.util.spec_from_file_location("_gojsonnet", path)
    assert spec
    return importlib.util.module_from_spec(spec)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123 - importing pathlib would slow every start
        return file.read()


def _evaluate(gojsonnet: Any, request: dict[str, Any]) -> NoReturn:
    outputs: list[str] = []
    read: dict[str, bytes] = {}

    def finish(error: str | None) -> NoReturn:
        print(json.dumps({"outputs": outputs, "read": list(read), "error": error}), flush=True)
        os._exit(0)

    def import_file(folder: str, path: str) -> tuple[str, bytes]:
        """Serve an import from the request's table. No path that the code gives is ever opened."""
        is_entry = not folder and path in request["entries"]
        name = path if is_entry else request["imports"].get(folder, {}).get(path)
        if name is None:
            # It does not raise, since gojsonnet 0.22.0 reads past the end of an exception's message.
            importer = f"a file in {folder.strip('/') or '.'}" if folder else "a variable"
            finish(f"{importer} imports {path}, but there is no file for it in the repository; check `libs`")
        if name not in read:
            read[name] = _read(request["files"][name])
        return name, read[name]

    variables = {"tla_codes": request["tlas"], "ext_codes": request["ext_vars"]}
    for entry in request["entries"]:
        code = f"import {json.dumps(entry, ensure_ascii=False)}"
        try:
            outputs.append(gojsonnet.evaluate_snippet("", code, import_callback=import_file, **variables))
        except (RuntimeError, UnicodeDecodeError) as error:
            finish(str(error))
    finish(None)


if __name__ == "__main__":
    _evaluate(_load(sys.argv[1]), json.loads(_read(sys.argv[2])))
