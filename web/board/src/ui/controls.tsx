// Controls whose state is a parameter of the address.
import { type ComponentProps, type ReactNode, useState } from "react";
import { Link, useLocation } from "wouter";
import { useView, type ViewChanges } from "./view";

type SelectProps = {
  name: string;
  label: string;
  /** Each value with its text. The empty value removes the parameter. */
  options: [string, string][];
  /** Other parameters that a new choice makes meaningless. */
  resets?: ViewChanges;
};

export function Select({ name, label, options, resets }: SelectProps) {
  const view = useView();
  const value = view.list(name)?.join(", ") || (options[0]?.[0] ?? "");
  const isListed = options.some(([each]) => each === value);
  return (
    <select
      aria-label={label}
      value={value}
      onChange={({ target }) => view.update({ ...resets, [name]: target.value })}
    >
      {options.map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
      {!isListed && <option>{value}</option>}
    </select>
  );
}

type SearchProps = { name: string; label: string; asTyped?: boolean } & ComponentProps<"input">;

/** A search field. It searches on Enter or, with `asTyped`, after each key. Back undoes a whole search. */
export function Search({ name, label, asTyped = false, ...input }: SearchProps) {
  const view = useView();
  const current = view.get(name);
  const [draft, setDraft] = useState<{ over: string; text: string }>();
  const text = draft?.over === current ? draft.text : current;

  function search(wanted: string) {
    setDraft(undefined);
    view.update({ [name]: wanted }, { replace: asTyped && current !== "" });
  }

  return (
    <input
      type="search"
      aria-label={label}
      spellCheck={false}
      value={text}
      onChange={({ target: { value } }) =>
        asTyped || !value ? search(value) : setDraft({ over: current, text: value })
      }
      onKeyDown={({ key }) => key === "Enter" && text !== current && search(text)}
      {...input}
    />
  );
}

/** A link to this view with some parameters changed. */
export function ViewLink({ changes, ...link }: { changes: ViewChanges; children: ReactNode; className?: string }) {
  const [path] = useLocation();
  return <Link href={path + useView().searchWith(changes)} {...link} />;
}

export function Tabs({ name, label, titles }: { name: string; label: string; titles: Record<string, string> }) {
  const [path] = useLocation();
  const view = useView();
  const current = view.choice(name, titles);
  return (
    <nav className="tabs" aria-label={label}>
      {Object.entries(titles).map(([key, title]) => (
        <Link key={key} href={path + view.searchWith({ [name]: key })} aria-current={key === current && "page"}>
          {title}
        </Link>
      ))}
    </nav>
  );
}
