import { useEffect, useState } from "react";
import { graphql } from "./api/graphql";
import { request } from "./api/request";
import { Account } from "./login/Login";

const APPS = graphql(`query Apps { gitOpsApps(first: 20) { nodes { name } } }`);

export function Board() {
  const [names, setNames] = useState<string[]>([]);
  useEffect(() => {
    request(APPS, {}).then(({ data }) => setNames(data.gitOpsApps?.nodes.map((app) => app.name) ?? []));
  }, []);
  return (
    <main>
      <Account />
      <h1>Fleet</h1>
      {names.map((name) => (
        <p key={name}>{name}</p>
      ))}
    </main>
  );
}
