// The two sources of a feed: the ledger's events, and deploys, which Argo CD's history has even while the ledger is down.
import { graphql, type ResultOf } from "../api/graphql";
import { COMMIT } from "../comparison/Commits";
import { COMPARISON } from "../comparison/Comparison";
import { VALUE_CHANGE } from "../comparison/ValueChanges";
import { COVERAGE } from "../ui/Coverage";

const SUMMARY = graphql(
  `
  fragment Summary on GitOpsComparison {
    changed
    commitCount
    commits(first: 1) { ...Commit }
    removedCommitCount
    removedCommits(first: 1) { ...Commit }
  }
`,
  [COMMIT],
);

// `withGit` is for "Open in GraphiQL". The board asks for the commits apart.
const DEPLOY = graphql(
  `
  fragment Deploy on GitOpsDeploy {
    deployId
    revision
    deployedAt
    automated
    initiatedBy
    rollbackOf
    outcome
    changes @include(if: $withGit) { ...Summary }
  }
`,
  [SUMMARY],
);

export const EVENTS = graphql(
  `
  query Events($where: GitOpsScope, $kind: [GitOpsEventKind!], $withGit: Boolean! = false, $first: Int! = 40, $after: String) {
    gitOpsEvents(where: $where, kind: $kind, first: $first, after: $after) {
      stale
      coverage { ...Coverage }
      pageInfo { hasNextPage endCursor }
      nodes {
        id
        at
        kind
        subject { appId name plane }
        changes { ...ValueChange }
        deploy { ...Deploy }
        operation { phase message revision dryRun automated initiatedBy }
      }
    }
  }
`,
  [COVERAGE, VALUE_CHANGE, DEPLOY],
);

export const DEPLOYS = graphql(
  `
  query Deploys($where: GitOpsAppFilter, $outcome: [GitOpsDeployOutcome!], $withGit: Boolean! = false, $first: Int! = 40, $after: String) {
    gitOpsDeploys(where: $where, outcome: $outcome, first: $first, after: $after) {
      stale
      coverage { ...Coverage }
      pageInfo { hasNextPage endCursor }
      nodes { ...Deploy app { id name plane } }
    }
  }
`,
  [COVERAGE, DEPLOY],
);

export const EVENT_COMMITS = graphql(
  `
  query CommitsOfEvents($where: GitOpsScope, $kind: [GitOpsEventKind!], $first: Int!) {
    gitOpsEvents(where: $where, kind: $kind, first: $first) {
      nodes { id deploy { changes { ...Summary } } }
    }
  }
`,
  [SUMMARY],
);

export const DEPLOY_COMMITS = graphql(
  `
  query CommitsOfDeploys($where: GitOpsAppFilter, $outcome: [GitOpsDeployOutcome!], $first: Int!) {
    gitOpsDeploys(where: $where, outcome: $outcome, first: $first) {
      nodes { deployId deployedAt app { id } changes { ...Summary } }
    }
  }
`,
  [SUMMARY],
);

export const EVENT_CHANGES = graphql(
  `
  query EventChanges($app: ID!, $kind: GitOpsEventKind!, $since: DateTime, $until: DateTime, $prune: Boolean) {
    gitOpsEvents(where: { id: [$app] }, kind: [$kind], since: $since, until: $until, first: 10) {
      nodes {
        id
        deploy { changes { ...Comparison } }
        operation { resources { kind name failed message } changes { ...Comparison } }
      }
    }
  }
`,
  [COMPARISON],
);

export const DEPLOY_CHANGES = graphql(
  `
  query DeployChanges($app: ID!, $since: DateTime, $until: DateTime, $prune: Boolean) {
    gitOpsDeploys(where: { id: [$app] }, since: $since, until: $until, first: 10) {
      nodes { deployId changes { ...Comparison } }
    }
  }
`,
  [COMPARISON],
);

export type Deploy = ResultOf<typeof DEPLOY>;
export type Outcome = NonNullable<Deploy["outcome"]>;
export type Event = NonNullable<ResultOf<typeof EVENTS>["gitOpsEvents"]>["nodes"][number];

/** Returns the second in which something happened, by which the queries above find it again. */
export function secondOf(at: string | null) {
  return at ? { since: at, until: new Date(Date.parse(at) + 1000).toISOString() } : {};
}
