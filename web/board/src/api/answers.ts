// Runs a screen's queries, and keeps their replies current.
import { keepPreviousData, QueryClient, useInfiniteQuery, useQuery, useQueryClient } from "@tanstack/react-query";
import { useMemo } from "react";
import type { Operation } from "./graphql";
import { type Reply, request } from "./request";

// Some answers change with no event, as when a deploy is judged or a plane goes stale.
const REFRESH_MS = 15_000;
const GRACE_MS = 20_000;
const KEPT_MS = 60_000;
const RETRY_MS = 5_000;

export function makeQueryClient(): QueryClient {
  return new QueryClient({ defaultOptions: { queries: { retry: false, networkMode: "always" } } });
}

export type Options = {
  enabled?: boolean;
  /** By default a reply is asked for again after each change, and every few seconds. */
  live?: boolean;
  /** How often to ask again, for a reply that is not live. By default it is asked for once. */
  everyMs?: number;
  /** Forgets the reply as soon as nothing shows it, so that an earlier one never stands in for it. */
  isForgotten?: boolean;
  /** Shows the previous reply, marked as outdated, while one for other variables is on its way. */
  keepsPrevious?: boolean;
};

export type Answer<Data> = {
  reply: Reply<Data> | undefined;
  /** Why the last request got no reply. An earlier `reply` may still be there. */
  failure: Error | null;
  receivedAt: number;
  /** From this time on the reply is overdue, since a newer one should have come. */
  overdueAt: number;
  isOutdated: boolean;
  refresh: () => void;
};

function periodOf({ live = true, everyMs }: Options): number | undefined {
  return live ? REFRESH_MS : everyMs;
}

function queryOptions(operation: Operation<unknown, never>, variables: unknown, options: Options) {
  const { enabled = true, live = true, keepsPrevious = false } = options;
  const period = periodOf(options);
  const [definition] = operation.definitions;
  const name = definition && "name" in definition ? definition.name?.value : undefined;
  return {
    queryKey: [name, variables],
    enabled,
    meta: { live },
    gcTime: options.isForgotten ? 0 : KEPT_MS,
    refetchOnWindowFocus: period !== undefined,
    refetchOnReconnect: period !== undefined,
    refetchInterval: ({ state }: { state: { error: Error | null } }) => (state.error ? RETRY_MS : (period ?? false)),
    placeholderData: keepsPrevious ? keepPreviousData : undefined,
  };
}

type QueryState = { error: Error | null; dataUpdatedAt: number; isPlaceholderData: boolean; refetch: () => unknown };

function answerOf<Data>(query: QueryState, reply: Reply<Data> | undefined, options: Options): Answer<Data> {
  const period = query.isPlaceholderData ? undefined : periodOf(options);
  return {
    reply,
    failure: query.error,
    receivedAt: query.dataUpdatedAt,
    overdueAt: query.dataUpdatedAt + (period ?? Number.POSITIVE_INFINITY) + GRACE_MS,
    isOutdated: query.isPlaceholderData,
    refresh: query.refetch,
  };
}

export function useAnswer<Data, Variables>(
  operation: Operation<Data, Variables>,
  variables: NoInfer<Variables>,
  options: Options = {},
): Answer<Data> {
  const query = useQuery<Reply<Data>>({
    ...queryOptions(operation, variables, options),
    queryFn: ({ signal }) => request(operation, variables, signal),
  });
  return answerOf(query, query.data, options);
}

type Connection<Node> = { nodes: Node[]; pageInfo: { hasNextPage: boolean; endCursor: string | null } };

/** The reply is the first page's, with the errors of every page. `nodes` has the nodes of every page so far. */
export type Pages<Data, Node> = Answer<Data> & {
  nodes: Node[];
  hasMore: boolean;
  isLoading: boolean;
  loadMore: () => void;
  /** Forgets the pages after the one with this node, since each refresh reads every page again. */
  forgetAfter: (index: number) => void;
};

/** Follows a connection. The operation takes `$after`, and `connectionOf` finds the connection in its data. */
export function usePages<Data, Variables extends { after?: string | null }, Node>(
  operation: Operation<Data, Variables>,
  variables: NoInfer<Variables>,
  connectionOf: (data: Data) => Connection<Node> | null | undefined,
  options: Options & { onLaterPages?: Partial<NoInfer<Variables>> } = {},
): Pages<Data, Node> {
  const queries = useQueryClient();
  const common = queryOptions(operation, variables, options);
  const variablesFor = (after: string | null) => (after ? { ...variables, ...options.onLaterPages, after } : variables);
  const query = useInfiniteQuery({
    ...common,
    initialPageParam: null as string | null,
    queryFn: ({ pageParam, signal }) => request(operation, variablesFor(pageParam), signal),
    getNextPageParam(last: Reply<Data>) {
      const pageInfo = connectionOf(last.data)?.pageInfo;
      return pageInfo?.hasNextPage ? pageInfo.endCursor : null;
    },
  });
  const pages = query.data?.pages;
  const nodes = useMemo(() => pages?.flatMap(({ data }) => connectionOf(data)?.nodes ?? []), [pages, connectionOf]);
  const reply = pages?.[0] && { ...pages[0], errors: pages.flatMap((page) => page.errors ?? []) };

  function forgetAfter(index: number) {
    const pageSize = (reply && connectionOf(reply.data)?.nodes.length) || 1;
    const kept = Math.floor(index / pageSize) + 1;
    if (!query.data || query.isPlaceholderData || kept >= query.data.pages.length) return;
    const data = { pages: query.data.pages.slice(0, kept), pageParams: query.data.pageParams.slice(0, kept) };
    queries.setQueryData(common.queryKey, data, { updatedAt: query.dataUpdatedAt });
  }

  return {
    ...answerOf(query, reply, options),
    nodes: nodes ?? [],
    hasMore: query.hasNextPage,
    isLoading: query.isFetching,
    loadMore: query.fetchNextPage,
    forgetAfter,
  };
}
