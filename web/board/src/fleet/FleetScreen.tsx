import "./fleet.css";
import { useView } from "../ui/view";
import { FleetNow } from "./FleetNow";
import { FleetThen } from "./FleetThen";

export function FleetScreen() {
  const at = useView().get("at");
  return at ? <FleetThen at={at} /> : <FleetNow />;
}
