import { QueryClientProvider } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { Link, Route, Router, Switch, useLocation } from "wouter";
import { makeQueryClient } from "./api/answers";
import { LiveProvider } from "./api/live";
import { AppScreen } from "./app/AppScreen";
import { ChangesScreen } from "./changes/ChangesScreen";
import { DeliveryScreen } from "./delivery/DeliveryScreen";
import { FleetScreen } from "./fleet/FleetScreen";
import { Crashes } from "./frame/Crashes";
import { Freshness } from "./frame/Freshness";
import { TopBar } from "./frame/TopBar";
import { PreviewScreen } from "./preview/PreviewScreen";
import { ServicesScreen } from "./services/ServicesScreen";
import { Empty } from "./ui/Answered";
import { Screen } from "./ui/Screen";
import { useView } from "./ui/view";

// The path up to and including "/board", whatever prefix a proxy has added.
const BASE = location.pathname.replace(/\/[^/]*$/, "");

function NoSuchScreen() {
  return (
    <Screen title="No such screen">
      <Empty>
        Check the address, or go to the <Link href="/">fleet</Link>.
      </Empty>
    </Screen>
  );
}

function ScrollToTop() {
  useEffect(() => {
    scrollTo(0, 0);
  }, []);
  return null;
}

function Screens() {
  const [path] = useLocation();
  return (
    <Crashes key={path + useView().get("id")}>
      <ScrollToTop />
      <Switch>
        <Route path="/" component={FleetScreen} />
        <Route path="/app" component={AppScreen} />
        <Route path="/changes" component={ChangesScreen} />
        <Route path="/services" component={ServicesScreen} />
        <Route path="/delivery" component={DeliveryScreen} />
        <Route path="/preview" component={PreviewScreen} />
        <Route component={NoSuchScreen} />
      </Switch>
    </Crashes>
  );
}

export function Board() {
  const [queries] = useState(makeQueryClient);
  return (
    <QueryClientProvider client={queries}>
      <LiveProvider>
        <Router base={BASE}>
          <TopBar />
          <main className="board">
            <Freshness />
            <Screens />
          </main>
        </Router>
      </LiveProvider>
    </QueryClientProvider>
  );
}
