import { graphql } from "../api/graphql";
import { COMPARISON, Comparison } from "../comparison/Comparison";
import { OBJECT_CHANGE, Objects } from "../comparison/Objects";
import { Panel } from "./Panel";

const PENDING = graphql(
  `
  query NotApplied($id: ID!, $prune: Boolean) {
    gitOpsApp(id: $id) {
      pendingChanges { ...Comparison }
      live { drift { ...ObjectChange } }
    }
  }
`,
  [COMPARISON, OBJECT_CHANGE],
);

export const NEVER_SYNCED = "No sync of this app is known, so there is nothing to compare with.";

export function Pending({ id }: { id: string }) {
  return (
    <Panel
      id={id}
      operation={PENDING}
      subject="what is not applied"
      lead="From what runs to what Argo CD last compared."
    >
      {({ pendingChanges, live }, hasErrors) => (
        <>
          <div className="card">
            <Comparison changes={pendingChanges} unknown={hasErrors ? "The message above says why." : NEVER_SYNCED} />
          </div>
          {live?.drift && (
            <section className="card stack tight">
              <h2>From the cluster to git, with edits by hand</h2>
              {live.drift.length ? <Objects changes={live.drift} /> : <p>Argo CD found no difference.</p>}
            </section>
          )}
        </>
      )}
    </Panel>
  );
}
