import { graphql } from "../api/graphql";
import { Empty, Incomplete } from "../ui/Answered";
import { Notice } from "../ui/Notice";
import { Fact, Facts } from "../ui/Screen";
import { Panel } from "./Panel";

const APP_SET = graphql(`
  query ApplicationSet($id: ID!) {
    gitOpsApp(id: $id) {
      appSet { name conditions { type status message } }
      appSetValues { generator complete reason values }
      rollout { step status message }
    }
  }
`);

export function AppSetValues({ id }: { id: string }) {
  return (
    <Panel id={id} operation={APP_SET} subject="the ApplicationSet" lead="What its generators give for this app today.">
      {({ appSet, appSetValues: parameters, rollout }, hasErrors) => {
        if (!appSet && !parameters) return !hasErrors && <Empty>No ApplicationSet owns this app.</Empty>;
        const error = appSet?.conditions?.find(({ type, status }) => type === "ErrorOccurred" && status === "True");
        return (
          <div className="card stack">
            {error && (
              <Notice tone="warn" title="The ApplicationSet reports an error.">
                {error.message}
              </Notice>
            )}
            {parameters && <Incomplete of={parameters} />}
            <Facts>
              <Fact name="Name">{appSet?.name}</Fact>
              <Fact name="Generator">{parameters?.generator ?? "not known"}</Fact>
              <Fact name="Rollout">
                {rollout && `Step ${rollout.step ?? "?"}: ${rollout.status}. ${rollout.message ?? ""}`}
              </Fact>
              <Fact name="Values">
                {parameters?.values ? (
                  <pre className="wrap">{JSON.stringify(parameters.values, null, 2)}</pre>
                ) : (
                  "not known"
                )}
              </Fact>
            </Facts>
          </div>
        );
      }}
    </Panel>
  );
}
