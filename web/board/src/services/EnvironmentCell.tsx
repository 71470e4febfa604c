// What a service runs in one environment, and whether that is what the environment before it runs.
import { Link } from "wouter";
import { ViewLink } from "../ui/controls";
import { counted } from "../ui/format";
import { Badge, Status } from "../ui/Status";
import { searchWith } from "../ui/view";
import type { Environment, Service } from "./query";

type Versioned = { versions: string[] };

const isSame = (one: Versioned, other: Versioned) =>
  one.versions.toSorted().join() === other.versions.toSorted().join();

/** Returns the environment from which a promotion would come. */
function previousOf(service: Service, environment: Environment): Environment | undefined {
  return environment.name === null ? undefined : service.environments[service.environments.indexOf(environment) - 1];
}

function relation(previous: Environment, environment: Environment): "same" | "differs" | "unknown" {
  const isKnown = [...previous.apps, ...environment.apps].every(({ versions }) => versions.length);
  if (!isKnown) return "unknown";
  return isSame(previous, environment) ? "same" : "differs";
}

export function mayDiffer(service: Service, environment: Environment): boolean {
  const previous = previousOf(service, environment);
  return previous !== undefined && relation(previous, environment) !== "same";
}

function PromotionLink({ service, from, to }: { service: Service; from: Environment; to: Environment }) {
  const pairs = from.apps.flatMap((source) => to.apps.map((target) => ({ source, target })));
  const pair = pairs.find(({ source, target }) => !isSame(source, target)) ?? pairs[0];
  const found = relation(from, to);
  const texts = { same: "Compare", differs: `Differs from ${from.name}`, unknown: `May differ from ${from.name}` };
  const changes = { promote: service.name, from: pair?.source.id, to: pair?.target.id };
  return (
    <ViewLink changes={changes} className={found === "same" ? "aside" : "promotion"}>
      {texts[found]}
    </ViewLink>
  );
}

export function EnvironmentCell({ service, environment }: { service: Service; environment: Environment }) {
  const { name, health, versions, apps } = environment;
  const previous = previousOf(service, environment);
  const outOfSync = apps.filter(({ sync }) => sync === "OutOfSync").length;
  const isSyncKnown = apps.every(({ sync }) => sync === "Synced" || sync === "OutOfSync");
  const theApp = `/app${searchWith({ id: apps[0]?.id })}`;
  const theApps = `/${searchWith({ service: service.name, environment: name })}`;
  return (
    <div className="environment row">
      <Link href={apps.length === 1 ? theApp : theApps}>
        {versions.length ? <code>{versions.join(", ")}</code> : "not known"}
      </Link>
      {apps.length > 1 && <span className="muted">{counted(apps.length, "app")}</span>}
      <Status value={health} absent="Not assessed" />
      {outOfSync > 0 && <Badge tone="warn">{apps.length > 1 && `${outOfSync} `}OutOfSync</Badge>}
      {!isSyncKnown && <Badge tone="unknown">Sync not known</Badge>}
      {previous && <PromotionLink service={service} from={previous} to={environment} />}
    </div>
  );
}
