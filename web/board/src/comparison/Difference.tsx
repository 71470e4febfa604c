import { words } from "../ui/format";

const LOOKS = { ADDED: ["good", "+"], MODIFIED: ["quiet", "~"], REMOVED: ["bad", "−"], KEPT: ["warn", "!"] };

/** Whether an object or an app is added, changed or removed. */
export function Difference({ value }: { value: keyof typeof LOOKS }) {
  const [tone, sign] = LOOKS[value];
  return (
    <span className={`difference tone-${tone}`}>
      <span aria-hidden="true">{sign}</span> {words(value)}
    </span>
  );
}
