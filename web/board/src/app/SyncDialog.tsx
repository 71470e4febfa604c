import { useState } from "react";
import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";
import { request } from "../api/request";
import { COMPARISON, Comparison } from "../comparison/Comparison";
import { Answered } from "../ui/Answered";
import { StaleNotice } from "../ui/Coverage";
import { Dialog } from "../ui/Dialog";
import { Confirm } from "./Confirm";
import { NEVER_SYNCED } from "./Pending";
import type { App } from "./query";

const WOULD_CHANGE = graphql(
  `
  query WouldSync($id: ID!, $revision: String, $prune: Boolean) {
    gitOpsApp(id: $id) { pendingChanges(revision: $revision) { ...Comparison } }
  }
`,
  [COMPARISON],
);

const SYNC = graphql(`
  mutation Sync($id: ID!, $prune: Boolean!) {
    gitOpsSync(id: $id, prune: $prune) { app { id } }
  }
`);

export function SyncDialog({ app, onClose }: { app: App; onClose: () => void }) {
  const [prune, setPrune] = useState(false);
  // A sync goes to the head of the target, which Argo CD may not have compared yet.
  const revision = app.sources.length === 1 ? (app.sources[0]?.targetRevision ?? "HEAD") : null;
  const variables = { id: app.id, revision, prune };
  const answer = useAnswer(WOULD_CHANGE, variables, { live: false });

  async function send() {
    const latest = await request(WOULD_CHANGE, variables).catch((error: Error) => error.message);
    if (typeof latest === "string") return latest;
    if (JSON.stringify(latest.data) === JSON.stringify(answer.reply?.data)) return request(SYNC, { id: app.id, prune });
    answer.refresh();
    return "What a sync would change is different now. Read it again, then press Sync.";
  }

  return (
    <Dialog title={`Sync ${app.name}`} onClose={onClose}>
      <StaleNotice isStale={app.stale} />
      <p>
        A sync to {revision ? <code>{revision}</code> : "the revisions that Argo CD last compared, or newer ones,"}{" "}
        would change this:
      </p>
      <Answered answer={answer} subject="what would change">
        {({ gitOpsApp }) => (
          <Comparison
            changes={gitOpsApp?.pendingChanges}
            unknown={answer.reply?.errors ? "You can still sync." : NEVER_SYNCED}
          />
        )}
      </Answered>
      <Confirm
        verb="Sync"
        isReady={Boolean(answer.reply)}
        prune={prune}
        onPrune={setPrune}
        send={send}
        onDone={onClose}
      />
    </Dialog>
  );
}
