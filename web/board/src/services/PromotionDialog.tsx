import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";
import { COMPARISON, Comparison } from "../comparison/Comparison";
import { Answered } from "../ui/Answered";
import { Select } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { OpenInGraphiQL } from "../ui/Screen";
import { useView } from "../ui/view";

const PROMOTION = graphql(
  `
  query Promotion($service: String!, $from: ID!, $to: ID!, $prune: Boolean) {
    gitOpsService(name: $service) { environments { name apps { id name plane } } }
    gitOpsCompare(from: $to, to: $from) { ...Comparison }
  }
`,
  [COMPARISON],
);

/** How one app of a service would change if it ran what another runs. */
export function PromotionDialog({ service }: { service: string }) {
  const view = useView();
  const variables = { service, from: view.get("from"), to: view.get("to") };
  const answer = useAnswer(PROMOTION, variables, { keepsPrevious: true });
  const environments = answer.reply?.data.gitOpsService?.environments ?? [];
  const options = environments.flatMap(({ name, apps }) =>
    apps.map((app): [string, string] => [app.id, `${name ?? "no environment"}: ${app.name} on ${app.plane}`]),
  );
  return (
    <Dialog
      title={`What a promotion of ${service} would bring`}
      onClose={() => view.update({ promote: null, from: null, to: null })}
    >
      <div className="row">
        From <Select name="from" label="From" options={options} />
        to <Select name="to" label="To" options={options} />
        <span className="grow" />
        <OpenInGraphiQL operation={PROMOTION} variables={variables} />
      </div>
      <Answered answer={answer} subject="how they differ">
        {({ gitOpsCompare }) => <Comparison changes={gitOpsCompare} unknown="The message above says why." />}
      </Answered>
      <p className="muted">This is every difference, including those that each environment is meant to keep.</p>
    </Dialog>
  );
}
