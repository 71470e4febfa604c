"""Asks a filter and its `not`, which together tell the apps in doubt from those that do not match."""

from typing import NamedTuple

from tests.fleet.manifests import names

QUERY = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { name } } }"


class Found(NamedTuple):
    matching: set[str]
    in_doubt: set[str] = set()  # noqa: RUF012


def search(client, where, token=None, **within):
    def ask(term):
        reply = client.reply(QUERY, token, where=term | within)
        assert all(error["message"].startswith("where: ") for error in reply.get("errors", ())), reply
        ids = [id for error in reply.get("errors", ()) for id in error["extensions"]["appsInDoubt"]]
        return set(names(reply["data"]["gitOpsApps"] or {"nodes": []})), {id.rpartition("/")[2] for id in ids}

    (matching, reported), (others, _), (everything, _) = ask(where), ask({"not": where}), ask({})
    in_doubt = everything - matching - others
    assert reported == in_doubt
    return Found(matching, in_doubt)


def refusal(client, where):
    (error,) = client.reply(QUERY, where=where)["errors"]
    assert error["extensions"]["code"] == "BAD_USER_INPUT"
    return error["message"]
