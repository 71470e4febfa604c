import type { EventKind } from "../api/graphql";
import { useRefreshOnEvent } from "../api/live";
import { DeployFeed, EventFeed } from "../feed/Feed";
import { DEPLOYS, EVENTS, type Outcome } from "../feed/queries";
import { Search, Tabs } from "../ui/controls";
import { ScopeFilters, scopeOf } from "../ui/ScopeFilters";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { useView } from "../ui/view";
import { CommitProgress } from "./CommitProgress";

const TABS = { syncs: "Deploys and syncs", bad: "Bad deploys", all: "Every event" };
const SYNCS: EventKind[] = ["DEPLOYED", "SYNC_FAILED", "SYNC_WITHOUT_DEPLOY"];
const BAD: Outcome[] = ["DEGRADED", "STALLED", "UNDONE"];

export function ChangesScreen() {
  const view = useView();
  const where = scopeOf(view);
  const tab = view.choice("show", TABS);
  const kind = tab === "syncs" ? SYNCS : undefined;
  useRefreshOnEvent(where);
  const graphiql =
    tab === "bad" ? (
      <OpenInGraphiQL operation={DEPLOYS} variables={{ where, outcome: BAD, withGit: true }} />
    ) : (
      <OpenInGraphiQL operation={EVENTS} variables={{ where, kind, withGit: true }} />
    );
  return (
    <Screen title="Changes" tools={graphiql}>
      <search className="row">
        <Search name="commit" label="Commit" placeholder="Paste a commit's id or link, and see how far it has come" />
        <ScopeFilters />
      </search>
      {view.get("commit").trim() && <CommitProgress />}
      <Tabs name="show" label="Kinds of change" titles={TABS} />
      {tab === "bad" ? <DeployFeed where={where} outcome={BAD} /> : <EventFeed where={where} kind={kind} />}
    </Screen>
  );
}
