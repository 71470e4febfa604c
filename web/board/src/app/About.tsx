import { Link } from "wouter";
import { shortRevision } from "../ui/format";
import { AppLink, OutsideLink } from "../ui/links";
import { Fact, Facts } from "../ui/Screen";
import { Ago } from "../ui/Time";
import { searchWith } from "../ui/view";
import type { App } from "./query";

function automation({ automated, selfHeal }: App): string {
  if (!automated) return "Off";
  return selfHeal ? "On, with self-heal" : "On, without self-heal";
}

export function About({ app }: { app: App }) {
  const { destination, parent } = app;
  const links = [...(app.url ? [{ title: "Argo CD", url: app.url }] : []), ...app.links];
  return (
    <section className="about card stack" aria-labelledby="about">
      <h2 id="about">About</h2>
      <Facts>
        <Fact name="Version">{app.versions.length > 0 && <code>{app.versions.join(", ")}</code>}</Fact>
        <Fact name="Applied">
          {app.appliedRevision ? <code>{shortRevision(app.appliedRevision)} </code> : "No full sync is known. "}
          {app.appliedAt && <Ago at={app.appliedAt} />}
        </Fact>
        <Fact name="Compared">{app.reconciledAt ? <Ago at={app.reconciledAt} /> : "Never"}</Fact>
        <Fact name="Auto-sync">{automation(app)}</Fact>
        <Fact name="Service">
          <Link href={`/services${searchWith({ service: app.service })}`}>{app.service}</Link>
        </Fact>
        <Fact name="Environment">{app.environment}</Fact>
        <Fact name="Project">
          <Link href={`/${searchWith({ project: app.project ?? "default" })}`}>{app.project ?? "default"}</Link>
        </Fact>
        <Fact name="Plane">{app.plane}</Fact>
        <Fact name="Cluster">{destination.name ?? destination.server}</Fact>
        <Fact name="Namespace">{destination.namespace}</Fact>
        <Fact name="Made by">{app.appSet?.name ?? (parent && <AppLink id={parent.id}>{parent.name}</AppLink>)}</Fact>
        {app.sources.map(({ repoUrl, path, chart, ref, targetRevision }, index) => (
          <Fact key={index} name="Source">
            <div>
              <OutsideLink url={chart ? null : repoUrl}>{repoUrl.replace(/^https?:\/\/|\.git$/g, "")}</OutsideLink>
            </div>
            <code>
              {chart ?? path ?? `$${ref}`} @ {targetRevision ?? "HEAD"}
            </code>
          </Fact>
        ))}
        <Fact name="Links">
          {links.length > 0 && (
            <ul>
              {links.map(({ title, url }, index) => (
                <li key={index}>
                  <OutsideLink url={url}>{title ?? url}</OutsideLink>
                </li>
              ))}
            </ul>
          )}
        </Fact>
      </Facts>
    </section>
  );
}
