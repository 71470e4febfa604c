// The counts above the list. Each filters the list when it is pressed.
import type { ReactNode } from "react";
import { number } from "../ui/format";
import { Status } from "../ui/Status";
import { useView } from "../ui/view";
import { NO_STATUS } from "./filters";

export type Count = { value: string | null; count: number };

export function CountButton(props: { count: number; isPressed: boolean; onClick: () => void; children: ReactNode }) {
  return (
    <button type="button" className="count" aria-pressed={props.isPressed} onClick={props.onClick}>
      <strong>{number(props.count)}</strong> {props.children}
    </button>
  );
}

export function CountGroup({ title, children }: { title: string; children: ReactNode }) {
  return (
    <fieldset className="count-group">
      <legend>{title}</legend>
      {children}
    </fieldset>
  );
}

type Props = {
  name: string;
  title: string;
  /** Null if they could not be counted. A value may come several times. */
  counts: Count[] | null | undefined;
  /** The values that get a button, in this order. */
  values: string[];
  /** What a null value means, if it gets a button. */
  absent?: string;
};

export function StatusCounts({ name, title, counts, values, absent }: Props) {
  const view = useView();
  const chosen = view.list(name) ?? [];
  const buttons = [...values, ...(absent ? [null] : [])].flatMap((value) => {
    const key = value ?? NO_STATUS;
    const count = counts?.reduce((sum, each) => sum + (each.value === value ? each.count : 0), 0) ?? 0;
    if (!count && !chosen.includes(key)) return [];
    return (
      <CountButton key={key} count={count} isPressed={chosen.includes(key)} onClick={() => view.toggle(name, key)}>
        <Status value={value} absent={absent} />
      </CountButton>
    );
  });
  if (counts && !buttons.length) return null;
  return <CountGroup title={title}>{counts ? buttons : <Status value={null} />}</CountGroup>;
}
