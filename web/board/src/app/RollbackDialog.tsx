import { useState } from "react";
import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";
import { request } from "../api/request";
import { COMPARISON, Comparison } from "../comparison/Comparison";
import { Answered } from "../ui/Answered";
import { Dialog } from "../ui/Dialog";
import { shortRevision } from "../ui/format";
import { Notice } from "../ui/Notice";
import { useView } from "../ui/view";
import { Confirm } from "./Confirm";
import type { App } from "./query";
import { Target } from "./Target";

const LAST_GOOD = graphql(`
  query LastGoodDeploy($id: ID!) {
    gitOpsApp(id: $id) { lastGoodDeploy { deployId } }
  }
`);

const WOULD_CHANGE = graphql(
  `
  query WouldRollBack($id: ID!, $deployId: Int!, $prune: Boolean) {
    gitOpsCompare(from: $id, to: $id, toDeploy: $deployId) { ...Comparison }
  }
`,
  [COMPARISON],
);

const ROLLBACK = graphql(`
  mutation RollBack($id: ID!, $deployId: Int!, $appUid: String, $prune: Boolean!) {
    gitOpsRollback(id: $id, deployId: $deployId, appUid: $appUid, prune: $prune) { app { id } }
  }
`);

function Rollback({ app, deployId, onDone }: { app: App; deployId: number; onDone: () => void }) {
  const [prune, setPrune] = useState(false);
  const variables = { id: app.id, deployId, prune };
  const answer = useAnswer(WOULD_CHANGE, variables, { isForgotten: true });
  const isUnknownDeploy = answer.reply?.errors?.some(
    ({ path, extensions }) => path?.length === 1 && extensions?.code === "NOT_FOUND",
  );
  return (
    <>
      {app.automated && (
        <Notice tone="warn" title="Auto-sync would undo this rollback, so it is refused.">
          To go back for good, revert in git what is listed below.
        </Notice>
      )}
      <Answered answer={answer} subject="what would change">
        {({ gitOpsCompare }) => <Comparison changes={gitOpsCompare} unknown="The message above says why." />}
      </Answered>
      <Confirm
        verb={`Roll back to #${deployId}`}
        isReady={answer.reply !== undefined && !isUnknownDeploy && !app.automated}
        prune={prune}
        onPrune={setPrune}
        send={() => request(ROLLBACK, { ...variables, appUid: app.uid })}
        onDone={onDone}
      />
    </>
  );
}

export function RollbackDialog({ app, onClose }: { app: App; onClose: () => void }) {
  const view = useView();
  const answer = useAnswer(LAST_GOOD, { id: app.id }, { live: false, isForgotten: true });
  const lastGood = answer.reply?.data.gitOpsApp?.lastGoodDeploy?.deployId;
  const chosen = /^\d+$/.test(view.get("to")) ? Number(view.get("to")) : lastGood;
  return (
    <Dialog title={`Roll back ${app.name}`} onClose={onClose}>
      <Target app={app} />
      <label className="row">
        To
        <select value={chosen ?? ""} onChange={({ target }) => view.update({ to: target.value }, { replace: true })}>
          {!app.history.some(({ deployId }) => deployId === chosen) && (
            <option value={chosen ?? ""}>{chosen === undefined ? "Choose a deploy" : `#${chosen}`}</option>
          )}
          {app.history.map(({ deployId, revision, deployedAt }) => (
            <option key={deployId} value={deployId}>
              #{deployId} {shortRevision(revision ?? "")}, {deployedAt && new Date(deployedAt).toLocaleString()}
              {deployId === lastGood && ", the last good one"}
            </option>
          ))}
        </select>
      </label>
      {chosen === undefined ? (
        <Answered answer={answer} subject="which deploy was the last good one">
          {() => <p>No earlier deploy is known to be good. Choose one, to see what going back to it would change.</p>}
        </Answered>
      ) : (
        <Rollback key={chosen} app={app} deployId={chosen} onDone={onClose} />
      )}
    </Dialog>
  );
}
