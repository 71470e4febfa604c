import { useView } from "../ui/view";
import { SEARCHES } from "./filters";

// The ledger knows less about an app than the present does, so these cannot follow into the past.
const ONLY_NOW = { attention: null, phase: null, sort: null, order: null, by: null };

/** Writes a time as a datetime-local input does: in the reader's zone, with no offset. */
function localText(date: Date): string {
  if (Number.isNaN(date.getTime())) return "";
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** Chooses the time at which the fleet is shown. The address has it in UTC, so that a link suits every zone. */
export function TimeControl() {
  const view = useView();
  const at = view.get("at");

  function show(date: Date, replace: boolean) {
    if (Number.isNaN(date.getTime())) return;
    const q = view.choice("by", SEARCHES) === "name" ? view.get("q") : null;
    view.update({ ...ONLY_NOW, q, at: date.toISOString().replace(/\.\d+/, "") }, { replace });
  }

  const step = (minutes: number) => () => show(new Date((Date.parse(at) || Date.now()) + minutes * 60_000), false);

  if (!at) {
    return (
      <button type="button" onClick={step(-15)}>
        Show an earlier time
      </button>
    );
  }
  return (
    <div className="row">
      <button type="button" onClick={step(-15)}>
        15 min earlier
      </button>
      <input
        type="datetime-local"
        step={1}
        aria-label="Time, in your zone"
        value={localText(new Date(at))}
        onChange={({ target }) => show(new Date(target.value), true)}
      />
      <button type="button" onClick={step(15)} disabled={Date.parse(at) + 15 * 60_000 > Date.now()}>
        15 min later
      </button>
      <button type="button" className="primary" onClick={() => view.update({ at: null })}>
        Back to now
      </button>
    </div>
  );
}
