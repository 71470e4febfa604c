import { useView } from "../ui/view";
import type { App } from "./query";
import { RollbackDialog } from "./RollbackDialog";
import { SyncDialog } from "./SyncDialog";

/** The buttons for what the caller may do. A link can open a dialog, but only a press sends anything. */
export function Actions({ app }: { app: App }) {
  const view = useView();
  const maySync = app.allowedActions.includes("SYNC");
  const mayRollBack = app.allowedActions.includes("ROLLBACK") && app.history.length > 0;
  const close = () => view.update({ do: null, to: null }, { replace: true });
  return (
    <>
      {mayRollBack && (
        <button type="button" onClick={() => view.update({ do: "rollback" })}>
          Roll back…
        </button>
      )}
      {maySync && (
        <button type="button" onClick={() => view.update({ do: "sync" })}>
          Sync…
        </button>
      )}
      {maySync && view.get("do") === "sync" && <SyncDialog app={app} onClose={close} />}
      {mayRollBack && view.get("do") === "rollback" && <RollbackDialog app={app} onClose={close} />}
    </>
  );
}
