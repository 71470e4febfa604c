"""A small ledger of each stored format, with the answers that it gave. Every later release must give the same.

`python -m tests.ledger.formats` writes those of the present format. Never write a released one again.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from gateway.ledger.location import parse_location
from gateway.ledger.sql.tables import REVISION
from gateway.ledger.stored import pack
from tests.delivery.histories import HOUR, NAMED, OUTCOMES, History
from tests.lab.fleet import ARGO, resource
from tests.ledger.apps import REPO, START, sha
from tests.subscriptions.stage import staged

FOLDER = Path(__file__).with_name("stored")
_SUBJECT = "appId name project labels health sync deploy { deployId }"
_FIGURES = NAMED.replace("deploysPerDay ", "")
_EVERYTHING = f"""{{
  gitOpsEvents {{ totalCount coverage {{ since gaps {{ plane since until }} }}
    nodes {{ id at kind subject {{ {_SUBJECT} }} changes {{ path before after }}
      operation {{ phase message startedAt finishedAt revision dryRun partial automated retryCount
                   resources {{ kind name failed images }} }}
      deploy {{ deployId appUid outcome revision startedAt deployedAt rollbackOf sources {{ repoUrl path revision }}
                changes {{ settings {{ path before after }} }} }} }} }}
  gitOpsAppsAt(time: "2026-03-03T00:40:00Z") {{ nodes {{ {_SUBJECT} }} }}
  gitOpsDeliveryMetrics(since: "2026-03-01T00:00:00Z", until: "2026-03-08T00:00:00Z", by: APP) {{
    rows {{ {_FIGURES} leadTime {{ count medianSeconds }} recoveryTime {{ count medianSeconds }} }} }} }}"""


def judged_history():
    """Deploys of real commits, with each outcome that lasts."""
    history = History(["api"])
    history.deploy("api")
    good = history.release("api", 1)
    history.deploy("api")
    history.release("api", 2)
    history.set("api", "health", "Degraded")
    history.deploy("api", like=good)
    history.set("api", "health", "Healthy")
    history.release("api", 3)
    history.release("api", 1)
    history.commit("api", 4)
    history.heal("api")
    history.set("api", "health", "Progressing")
    history.wait(HOUR).set("api", "health", "Healthy")
    return history


def story(repository):
    told = judged_history().story(repository)
    web = told.app("web", helm={"values": "tag: 1\npassword: not-a-real-one\n"})
    job = told.app("job", project="batch", limit=0)
    web.label(team="shop")
    web.set_sync("OutOfSync")
    for revision in "aba":
        web.sync(sha(revision), applied=f"web:{revision}")
    web.set_health("Degraded")
    job.sync(sha("a"))
    job.sync(sha("b"), "Failed", retries=1, applied="job:b", message="a hook failed")
    job.sync(sha("b"), dryRun=True)
    web.source["helm"]["values"] = "tag: 2\npassword: not-a-real-one\n"
    web.edit(project="shop")
    web.sync(sha("c"))
    job.delete()
    web.delete()
    trimmed = told.app("trimmed", limit=1)
    told.is_watched = False
    for revision in "ab":
        trimmed.sync(sha(revision))
    told.relist()
    trimmed.delete()
    return told


def answers(folder, url):
    project = resource(ARGO, "AppProject", "default", "argocd") | {"spec": {"sourceRepos": [REPO]}}
    with staged(folder, [project], git_mirror=[f"{REPO}={folder}"]) as stage:
        ledger = stage.client.gateway.services.ledger
        ledger.options = replace(ledger.options, location=parse_location(url))
        return stage.client.reply(_EVERYTHING)


def recorded_answers(name):
    """Before format 0003 they also hold `deploysPerDay`, which then divided by days that were not known."""
    recorded = json.loads((FOLDER / f"{name}.json").read_text())
    for row in recorded["data"]["gitOpsDeliveryMetrics"]["rows"]:
        row.pop("deploysPerDay", None)
    return recorded


def write():
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), f"sqlite:///{name}/ledger.db"
        repository = folder / "fleet.git"
        with story(repository).recorded(folder, url, git_mirror=[f"{REPO}={repository}"]) as client:
            client.data(OUTCOMES)
        with closing(sqlite3.connect(folder / "ledger.db")) as connection:
            with connection:
                connection.execute("INSERT INTO gaps VALUES (0, 'files', ?, ?, 5, 9, 0)", (START + 70, START + 80))
                connection.execute("INSERT INTO clusters VALUES ('files', 0, ?, NULL)", (pack(["a-uid"]),))
                app_gap = (pack(["default"]), START + 90, START + 95)
                connection.execute(
                    "INSERT INTO app_gaps VALUES (0, 'files', 0, 'argocd', 'odd', '', ?, 7, ?, ?)", app_gap
                )
                connection.execute("UPDATE judgements SET due_at = NULL")  # so that `answers` needs no repository
            lines = (line.rstrip() for statement in connection.iterdump() for line in statement.splitlines())
            (FOLDER / f"{REVISION}.sql").write_text("\n".join(lines) + "\n")
        (FOLDER / f"{REVISION}.json").write_text(json.dumps(answers(folder, url), indent=1) + "\n")


if __name__ == "__main__":
    write()
