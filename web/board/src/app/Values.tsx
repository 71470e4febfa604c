import { graphql, type ResultOf } from "../api/graphql";
import { Empty, Incomplete } from "../ui/Answered";
import { Search } from "../ui/controls";
import { valueText } from "../ui/format";
import { LongTable } from "../ui/LongTable";
import { useView } from "../ui/view";
import { Panel } from "./Panel";

const VALUES = graphql(`
  query Values($id: ID!) {
    gitOpsApp(id: $id) {
      sources { repoUrl path chart helmValues { complete reason entries { path value origin } } }
    }
  }
`);

type Source = NonNullable<ResultOf<typeof VALUES>["gitOpsApp"]>["sources"][number];
type Entry = NonNullable<NonNullable<Source["helmValues"]>["entries"]>[number];

const HEADINGS = ["Path", "Value", "Set by"];

function cells({ path, value, origin }: Entry) {
  return (
    <>
      <th scope="row">
        <code>{path}</code>
      </th>
      <td>
        <code className="wrap">{valueText(value)}</code>
      </td>
      <td className="muted" data-label="Set by">
        {origin ?? "not known"}
      </td>
    </>
  );
}

function SourceValues({ source, isOnlyOne }: { source: Source; isOnlyOne: boolean }) {
  const wanted = useView().get("find").toLowerCase();
  const { helmValues } = source;
  if (!helmValues?.entries) return null;
  const entries = helmValues.entries.filter(({ path, value, origin }) =>
    [path, valueText(value), origin].join("\n").toLowerCase().includes(wanted),
  );
  return (
    <>
      {!isOnlyOne && <h2>{source.chart ?? source.path ?? source.repoUrl}</h2>}
      <Incomplete of={helmValues} />
      {entries.length ? (
        <LongTable
          label="Helm values"
          headings={HEADINGS}
          rows={entries}
          total={entries.length}
          keyOf={({ path }) => path}
          cells={cells}
        />
      ) : (
        <Empty>{wanted ? "No known value matches. Try a shorter text." : "No value is known."}</Empty>
      )}
    </>
  );
}

export function Values({ id }: { id: string }) {
  const search = <Search name="find" label="Find a value" placeholder="Find a path, a value or a file" asTyped />;
  return (
    <Panel id={id} operation={VALUES} subject="the values" lead={search}>
      {({ sources }, hasErrors) => {
        const withValues = sources.filter((source) => source.helmValues);
        if (!withValues.length) return !hasErrors && <Empty>Helm does not render this app, so it has no values.</Empty>;
        return (
          <>
            <p className="muted">As in git, at the revision that Argo CD last compared. They may not be applied yet.</p>
            {withValues.map((source, index) => (
              <SourceValues key={index} source={source} isOnlyOne={withValues.length === 1} />
            ))}
          </>
        );
      }}
    </Panel>
  );
}
