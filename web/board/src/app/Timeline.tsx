import type { EventKind } from "../api/graphql";
import { EventFeed } from "../feed/Feed";
import { EVENTS } from "../feed/queries";
import { Select } from "../ui/controls";
import { OpenInGraphiQL } from "../ui/Screen";
import { useView } from "../ui/view";

const KINDS: Record<string, EventKind[] | undefined> = {
  "": [
    "DEPLOYED",
    "SYNC_FAILED",
    "SYNC_WITHOUT_DEPLOY",
    "HEALTH_CHANGED",
    "SPEC_CHANGED",
    "PALETTE_CHANGED",
    "CREATED",
    "DELETED",
  ],
  deploys: ["DEPLOYED", "SYNC_FAILED", "SYNC_WITHOUT_DEPLOY"],
  all: undefined,
};

const OPTIONS: [string, string][] = [
  ["", "Deploys, health, edits and Palette"],
  ["deploys", "Only deploys and syncs"],
  ["all", "Every event"],
];

export function Timeline({ id }: { id: string }) {
  const variables = { where: { id: [id] }, kind: KINDS[useView().choice("show", KINDS)] };
  return (
    <>
      <div className="row apart">
        <Select name="show" label="Kinds of event" options={OPTIONS} />
        <OpenInGraphiQL operation={EVENTS} variables={{ ...variables, withGit: true }} />
      </div>
      <EventFeed {...variables} />
    </>
  );
}
