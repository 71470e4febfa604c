import { print } from "@0no-co/graphql.web";
import type { ReactNode } from "react";
import type { Operation } from "../api/graphql";
import { ENDPOINT } from "../api/request";

/** A link that opens the query in GraphiQL. It goes after `#`, so no proxy logs it. */
export function OpenInGraphiQL<Variables>(props: { operation: Operation<unknown, Variables>; variables: Variables }) {
  const request = { query: print(props.operation), variables: JSON.stringify(props.variables, null, 2) };
  return (
    <a className="aside" href={`${ENDPOINT}#${new URLSearchParams(request)}`} target="_blank" rel="noreferrer">
      Open in GraphiQL
    </a>
  );
}

/** A screen's heading and body. `beside` follows the title, and `tools` go to the right. */
export function Screen(props: { title: string; beside?: ReactNode; tools?: ReactNode; children: ReactNode }) {
  return (
    <div className="stack">
      <title>{`${props.title} · gitops-gateway`}</title>
      <div className="row">
        <h1>{props.title}</h1>
        {props.beside}
        <span className="grow" />
        {props.tools}
      </div>
      {props.children}
    </div>
  );
}

export function Facts({ children }: { children: ReactNode }) {
  return <dl className="facts">{children}</dl>;
}

/** One line of `Facts`. It is left out if it has nothing to say. */
export function Fact({ name, children }: { name: string; children: ReactNode }) {
  if (!children) return null;
  return (
    <>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </>
  );
}
