import { graphql, type ResultOf } from "../api/graphql";

/** What the gateway knows of an app without asking git or anyone else, so that it shows at once. */
export const APP = graphql(`
  query App($id: ID!) {
    gitOpsApp(id: $id) {
      id
      uid
      name
      plane
      project
      service
      environment
      stale
      health
      healthChangedAt
      sync
      cd { message }
      blockers { kind message until }
      conditions { type message }
      operationRequested
      operation { phase message startedAt finishedAt dryRun automated initiatedBy revision }
      versions
      appliedRevision
      appliedAt
      reconciledAt
      automated
      selfHeal
      destination { name server namespace }
      sources { repoUrl path chart ref targetRevision }
      appSet { name }
      parent { id name }
      url
      links { title url }
      allowedActions
      history { deployId revision deployedAt }
    }
  }
`);

export type App = NonNullable<ResultOf<typeof APP>["gitOpsApp"]>;
