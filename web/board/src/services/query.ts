import { graphql, type ResultOf } from "../api/graphql";

export const SERVICES = graphql(`
  query Services($where: GitOpsAppFilter, $after: String) {
    gitOpsServices(where: $where, first: 300, after: $after) {
      totalCount
      stale
      pageInfo { hasNextPage endCursor }
      nodes { name environments { name health versions apps { id sync versions } } }
    }
    gitOpsEnvironments
  }
`);

export type Services = ResultOf<typeof SERVICES>;
export type Service = NonNullable<Services["gitOpsServices"]>["nodes"][number];
export type Environment = Service["environments"][number];
