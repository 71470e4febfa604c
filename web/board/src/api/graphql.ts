// Types each operation from schema.graphql. `npm run check` writes schema.d.ts.
import { initGraphQLTada } from "gql.tada";
import type { introspection } from "../../schema";

export const graphql = initGraphQLTada<{
  introspection: introspection;
  disableMasking: true;
  scalars: { ID: string; DateTime: string; JSON: unknown };
}>();

export type { ResultOf, TadaDocumentNode as Operation } from "gql.tada";

export type AppFilter = ReturnType<typeof graphql.scalar<"GitOpsAppFilter">>;
export type Scope = ReturnType<typeof graphql.scalar<"GitOpsScope">>;
export type EventKind = ReturnType<typeof graphql.scalar<"GitOpsEventKind">>;
