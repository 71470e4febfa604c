import { useState } from "react";
import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";
import { request } from "../api/request";
import { COMPARISON, Comparison } from "../comparison/Comparison";
import { Answered } from "../ui/Answered";
import { Dialog } from "../ui/Dialog";
import { Notice } from "../ui/Notice";
import { Confirm } from "./Confirm";
import { NEVER_SYNCED } from "./Pending";
import type { App } from "./query";
import { Target } from "./Target";

const WOULD_CHANGE = graphql(
  `
  query WouldSync($id: ID!, $revision: String, $prune: Boolean) {
    gitOpsApp(id: $id) {
      pendingChanges(revision: $revision) { ...Comparison }
      managedResources { kind name }
    }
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
  const followed = new Set(app.sources.map(({ repoUrl, targetRevision }) => `${repoUrl} ${targetRevision}`));
  const revision = followed.size === 1 ? (app.sources[0]?.targetRevision ?? "HEAD") : null;
  const variables = { id: app.id, revision, prune };
  const answer = useAnswer(WOULD_CHANGE, variables, { live: false, isForgotten: true });

  async function send(closed: AbortSignal) {
    const latest = await request(WOULD_CHANGE, variables, closed).catch((error: Error) => error.message);
    if (typeof latest === "string") return latest;
    const isAsShown = JSON.stringify(latest.data) === JSON.stringify(answer.reply?.data);
    if (isAsShown && !closed.aborted) return request(SYNC, { id: app.id, prune });
    answer.refresh();
    return "What a sync would change is different now. Read it again, then press Sync.";
  }

  return (
    <Dialog title={`Sync ${app.name}`} onClose={onClose}>
      <Target app={app} />
      {revision ? (
        <p>
          A sync to <code>{revision}</code> would change this:
        </p>
      ) : (
        <Notice tone="warn" title="A sync may bring more than this.">
          The app's sources follow several revisions. This shows those that Argo CD last compared, and a sync also takes
          whatever has been pushed since.
        </Notice>
      )}
      <Answered answer={answer} subject="what would change">
        {({ gitOpsApp: found }) => {
          const names = found?.managedResources.map(({ kind, name }) => `${kind}/${name}`) ?? [];
          const first = names.length
            ? `${NEVER_SYNCED} Argo CD last found these objects: ${names.join(", ")}.`
            : NEVER_SYNCED;
          return (
            <Comparison
              changes={found?.pendingChanges}
              unknown={answer.reply?.errors ? "You can still sync." : first}
            />
          );
        }}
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
