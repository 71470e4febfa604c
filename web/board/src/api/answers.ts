// Runs a screen's queries, and keeps their replies current.
import { keepPreviousData, QueryClient, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import type { Operation } from "./graphql";
import { type Reply, request } from "./request";

// Some answers change with no event, as when a deploy is judged or a plane goes stale.
const REFRESH_MS = 15_000;
const RETRY_MS = 5_000;

export function makeQueryClient(): QueryClient {
  return new QueryClient({ defaultOptions: { queries: { retry: false, networkMode: "always", gcTime: 60_000 } } });
}

export type Options = {
  enabled?: boolean;
  /** By default a reply is asked for again after each change, and every few seconds. */
  live?: boolean;
  /** Shows the previous reply, marked as outdated, while one for other variables is on its way. */
  keepsPrevious?: boolean;
};

export type Answer<Data> = {
  reply: Reply<Data> | undefined;
  /** Why the last request got no reply. An earlier `reply` may still be there. */
  failure: Error | null;
  receivedAt: number;
  isOutdated: boolean;
  refresh: () => void;
};

function queryOptions(operation: Operation<unknown, never>, variables: unknown, options: Options) {
  const { enabled = true, live = true, keepsPrevious = false } = options;
  const [definition] = operation.definitions;
  const name = definition && "name" in definition ? definition.name?.value : undefined;
  return {
    queryKey: [name, variables],
    enabled,
    meta: { live },
    refetchOnWindowFocus: live,
    refetchOnReconnect: live,
    refetchInterval: ({ state }: { state: { error: Error | null } }) => (state.error ? RETRY_MS : live && REFRESH_MS),
    placeholderData: keepsPrevious ? keepPreviousData : undefined,
  };
}

type QueryState = { error: Error | null; dataUpdatedAt: number; isPlaceholderData: boolean; refetch: () => unknown };

function answerOf<Data>(query: QueryState, reply: Reply<Data> | undefined): Answer<Data> {
  return {
    reply,
    failure: query.error,
    receivedAt: query.dataUpdatedAt,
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
  return answerOf(query, query.data);
}

type Connection<Node> = { nodes: Node[]; pageInfo: { hasNextPage: boolean; endCursor: string | null } };

/** The reply is the first page's, with the errors of every page. `nodes` has the nodes of every page so far. */
export type Pages<Data, Node> = Answer<Data> & {
  nodes: Node[];
  hasMore: boolean;
  isLoading: boolean;
  loadMore: () => void;
};

/** Follows a connection. The operation takes `$after`, and `connectionOf` finds the connection in its data. */
export function usePages<Data, Variables extends { after?: string | null }, Node>(
  operation: Operation<Data, Variables>,
  variables: NoInfer<Variables>,
  connectionOf: (data: Data) => Connection<Node> | null | undefined,
  options: Options = {},
): Pages<Data, Node> {
  const query = useInfiniteQuery({
    ...queryOptions(operation, variables, options),
    initialPageParam: null as string | null,
    queryFn: ({ pageParam, signal }) => request(operation, { ...variables, after: pageParam }, signal),
    getNextPageParam(last: Reply<Data>) {
      const pageInfo = connectionOf(last.data)?.pageInfo;
      return pageInfo?.hasNextPage ? pageInfo.endCursor : null;
    },
  });
  const pages = query.data?.pages;
  const nodes = useMemo(() => pages?.flatMap(({ data }) => connectionOf(data)?.nodes ?? []), [pages, connectionOf]);
  const reply = pages?.[0] && { ...pages[0], errors: pages.flatMap((page) => page.errors ?? []) };
  return {
    ...answerOf(query, reply),
    nodes: nodes ?? [],
    hasMore: query.hasNextPage,
    isLoading: query.isFetching,
    loadMore: query.fetchNextPage,
  };
}
