// Sends a query or a mutation to the gateway.
import { print } from "@0no-co/graphql.web";
import { currentToken, reportRefusal } from "../login/session";
import type { Operation } from "./graphql";

export const ENDPOINT = new URL("../graphql", location.href).href;

// Longer than the gateway's own limits, so that only a gateway that has stopped answering reaches it.
const PATIENCE_MS = 150_000;

export type Problem = {
  message: string;
  path?: (string | number)[];
  extensions?: { code?: string; appsInDoubt?: string[] };
};

/** A reply with data. The fields that failed are null, and `errors` says why. */
export type Reply<Data> = {
  data: Data;
  errors?: Problem[];
  extensions?: { warnings?: Problem[] };
};

export async function authorization(): Promise<Record<string, string>> {
  const token = await currentToken();
  return token ? { authorization: `Bearer ${token}` } : {};
}

function explainNoAnswer(): never {
  throw new Error("The gateway cannot be reached. Check your connection, and that it is running.");
}

/** Returns the gateway's reply. Throws an error with a sentence for the user if there is no data at all. */
export async function request<Data, Variables>(
  operation: Operation<Data, Variables>,
  variables: Variables,
  signal?: AbortSignal,
): Promise<Reply<Data>> {
  const timeout = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(ENDPOINT, {
    method: "POST",
    headers: { "content-type": "application/json", ...(await authorization()) },
    body: JSON.stringify({ query: print(operation), variables }),
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
  }).catch(explainNoAnswer);
  if (response.status === 401) reportRefusal();

  const reply: Partial<Reply<Data>> | null = await response.json().catch(() => null);
  if (reply?.data) return { ...reply, data: reply.data };
  const notGraphQL = `The reply, with HTTP status ${response.status}, is not the gateway's. A proxy may have answered.`;
  throw new Error(reply?.errors?.[0]?.message ?? notGraphQL);
}
