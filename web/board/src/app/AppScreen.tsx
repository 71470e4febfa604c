import "./app.css";
import { Link } from "wouter";
import { useAnswer } from "../api/answers";
import { useRefreshOnAppChange } from "../api/live";
import { Answered, Empty } from "../ui/Answered";
import { StaleNotice } from "../ui/Coverage";
import { Tabs } from "../ui/controls";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { Status } from "../ui/Status";
import { useView } from "../ui/view";
import { About } from "./About";
import { Actions } from "./Actions";
import { AppSetValues } from "./AppSetValues";
import { Palette } from "./Palette";
import { Pending } from "./Pending";
import { APP, type App } from "./query";
import { Timeline } from "./Timeline";
import { Troubles } from "./Troubles";
import { Values } from "./Values";

const TABS = {
  timeline: "Timeline",
  pending: "Not applied",
  values: "Values",
  set: "ApplicationSet",
  palette: "Palette",
};
const PANELS = { timeline: Timeline, pending: Pending, values: Values, set: AppSetValues, palette: Palette };

function Body({ app }: { app: App }) {
  const Panel = PANELS[useView().choice("tab", TABS)];
  return (
    <>
      <StaleNotice isStale={app.stale} />
      <div className="app">
        <Troubles app={app} />
        <About app={app} />
        <div className="stack">
          <Tabs name="tab" label="Parts of the app" titles={TABS} />
          <Panel id={app.id} />
        </div>
      </div>
    </>
  );
}

export function AppScreen() {
  const id = useView().get("id");
  const answer = useAnswer(APP, { id });
  useRefreshOnAppChange({ id: [id] });
  const app = answer.reply?.data.gitOpsApp;
  const statuses = app && (
    <>
      <Status value={app.health} absent="Not assessed" />
      <Status value={app.sync} absent="Not compared" />
    </>
  );
  const tools = (
    <>
      <OpenInGraphiQL operation={APP} variables={{ id }} />
      {app && <Actions app={app} />}
    </>
  );
  return (
    <Screen title={app?.name ?? (id.split("/").at(-1) || "App")} beside={statuses} tools={tools}>
      <Answered answer={answer} subject="the app">
        {() =>
          app ? (
            <Body app={app} />
          ) : (
            <>
              <Empty>
                This app does not exist now, or you may not see it. Search the <Link href="/">fleet</Link> for it.
              </Empty>
              {!answer.reply?.errors && <Timeline id={id} />}
            </>
          )
        }
      </Answered>
    </Screen>
  );
}
