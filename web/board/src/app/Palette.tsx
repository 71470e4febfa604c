import { graphql, type ResultOf } from "../api/graphql";
import { Empty } from "../ui/Answered";
import { Fact, Facts } from "../ui/Screen";
import { YesOrNo } from "../ui/Status";
import { Panel } from "./Panel";

const PALETTE = graphql(`
  query Palette($id: ID!) {
    gitOpsApp(id: $id) {
      paletteMatches {
        rule
        app {
          id
          name
          ready
          synced
          paused
          conditions { type status reason message }
          profile { name version observedVersion }
          clusterGroup { name }
          virtualCluster { name }
          deployment {
            state
            clusterHealth
            profileVersion
            latestProfileVersion
            tiers { name ready version message }
          }
        }
      }
    }
  }
`);

type Match = NonNullable<NonNullable<ResultOf<typeof PALETTE>["gitOpsApp"]>["paletteMatches"]>[number];

const RULES = { ANNOTATION: "An annotation", MANAGED: "The app manages it", NAME: "Its name" };

function Counterpart({ match: { rule, app } }: { match: Match }) {
  const { profile, deployment } = app;
  const isRefused = profile?.observedVersion && profile.observedVersion !== profile.version;
  return (
    <section className="card stack">
      <div className="row">
        <h2>{app.name}</h2>
        <YesOrNo value={app.ready} yes="Ready" no="Not ready" />
        <YesOrNo value={app.synced} yes="Synced" no="Not synced" />
      </div>
      <Facts>
        {app.conditions
          .filter(({ status }) => status !== "True")
          .map(({ type, reason, message }) => (
            <Fact key={type} name={type}>
              {message ?? reason}
            </Fact>
          ))}
        <Fact name="Paused">{app.paused && "Crossplane does not reconcile it."}</Fact>
        <Fact name="State in Palette">{deployment?.state ?? "not known"}</Fact>
        <Fact name="Profile">
          {profile && `${profile.name} ${profile.version ?? ""}`}
          {isRefused && `, but Palette has ${profile.observedVersion}`}
        </Fact>
        <Fact name="Deployed version">{deployment?.profileVersion}</Fact>
        <Fact name="Newest version">{deployment?.latestProfileVersion}</Fact>
        <Fact name="Runs on">{(app.virtualCluster ?? app.clusterGroup)?.name}</Fact>
        <Fact name="Cluster's health">{deployment?.clusterHealth}</Fact>
        {deployment?.tiers?.map(({ name, ready, version, message }) => (
          <Fact key={name} name={`Tier ${name}`}>
            <YesOrNo value={ready} yes="Ready" no="Not ready" /> {version} {message}
          </Fact>
        ))}
        <Fact name="Matched by">{RULES[rule]}</Fact>
      </Facts>
    </section>
  );
}

export function Palette({ id }: { id: string }) {
  return (
    <Panel
      id={id}
      operation={PALETTE}
      subject="the Palette counterpart"
      lead="The app's counterpart in Spectro Cloud Palette."
    >
      {({ paletteMatches }) =>
        paletteMatches?.length === 0 ? (
          <Empty>No Palette Application matches this app.</Empty>
        ) : (
          paletteMatches?.map((match) => <Counterpart key={match.app.id} match={match} />)
        )
      }
    </Panel>
  );
}
