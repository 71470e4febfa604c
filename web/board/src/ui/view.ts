// A view's state lives in its address, so that it can be pasted into a chat and Back works.
import { useMemo } from "react";
import { navigate, useSearch } from "wouter/use-browser-location";

export type ViewChanges = Record<string, string | string[] | null | undefined>;

/** Returns the query string with these changes. An empty value removes its parameter. */
export function searchWith(changes: ViewChanges, search = ""): string {
  const parameters = new URLSearchParams(search);
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values].flat()) {
      if (value) parameters.append(name, value);
    }
  }
  return parameters.size ? `?${parameters}` : "";
}

export class View {
  readonly #search: string;
  readonly #parameters: URLSearchParams;

  constructor(search: string) {
    this.#search = search;
    this.#parameters = new URLSearchParams(search);
  }

  get(name: string): string {
    return this.#parameters.get(name) ?? "";
  }

  /** Returns the parameter's values as a term of a filter, which is undefined if there are none. */
  list(name: string): string[] | undefined {
    return this.#parameters.has(name) ? this.#parameters.getAll(name) : undefined;
  }

  /** Returns the parameter if it is a key of `choices`, and else the first key. */
  choice<Key extends string>(name: string, choices: Record<Key, unknown>): Key {
    const keys = Object.keys(choices) as Key[];
    return keys.find((key) => key === this.get(name)) ?? (keys[0] as Key);
  }

  searchWith(changes: ViewChanges): string {
    return searchWith(changes, this.#search);
  }

  update(changes: ViewChanges, options: { replace?: boolean } = {}): void {
    navigate(location.pathname + searchWith(changes, location.search), options);
  }

  /** Adds the value to the parameter's values, or takes it out. */
  toggle(name: string, value: string): void {
    const values = this.list(name) ?? [];
    this.update({ [name]: values.includes(value) ? values.filter((each) => each !== value) : [...values, value] });
  }
}

export function useView(): View {
  const search = useSearch();
  return useMemo(() => new View(search), [search]);
}
