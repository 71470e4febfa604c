// What GraphiQL saves in the browser: its tabs and its settings.
//
// Each window keeps its own tabs in sessionStorage, which survives a reload. localStorage holds the tabs of all windows,
// merged, and a new window starts from there. Headers are never saved, because one may hold a token.
import { exampleName, examples } from "./examples.js";
import { keepClosedTab } from "./history.js";

const PREFIX = "graphiql:";
const TABS = `${PREFIX}tabState`;
// These repeat the active tab, and would put one window's text into another's editor.
const NOT_SAVED = [`${PREFIX}query`, `${PREFIX}variables`];

const ownKeys = (area) => Object.keys(area).filter((key) => key.startsWith(PREFIX));

let lastTabs = []; // as this window last read or saved them
let isCleared = false;

/** A tab whose example was not edited is saved with the example's name, so that it comes back with today's dates. */
function savedTab({ id, title, query, variables, operationName }) {
  return { id, title, query, variables, operationName, example: exampleName(query), headers: null, response: null };
}

function restoredTab(tab) {
  return { ...tab, query: examples.find(({ name }) => name === tab.example)?.query ?? tab.query };
}

function parseTabs(text) {
  try {
    const { activeTabIndex, tabs } = JSON.parse(text);
    return { activeTabIndex, tabs: tabs.map(restoredTab) };
  } catch {
    return null; // absent, or damaged text that the next save replaces
  }
}

const findIn = (tabs, { id }) => tabs.find((tab) => tab.id === id);
const haveSameText = (one, other) => ["query", "variables"].every((part) => (one[part] ?? "") === (other[part] ?? ""));

/** Returns whether the tab is new or edited, compared with what this window last read or saved. */
function isChanged(tab) {
  const last = findIn(lastTabs, tab);
  return !last || !haveSameText(tab, last);
}

/** Returns the tab for the shared copy. Of two windows' edits the later stays, and the other joins the closed tabs. */
function mergeTab(own, shared) {
  if (!shared) return own;
  if (!isChanged(own)) return shared;
  if (isChanged(shared) && !haveSameText(own, shared)) keepClosedTab(shared);
  return own;
}

/** Saves this window's tabs. The shared copy keeps what other windows have added or edited since. */
export function saveTabs({ activeTabIndex, tabs: open }) {
  if (isCleared) return;
  const tabs = open.map(savedTab);
  const shared = parseTabs(localStorage.getItem(TABS))?.tabs ?? [];
  const merged = tabs.map((tab) => mergeTab(tab, findIn(shared, tab)));
  const fromOthers = shared.filter((tab) => !findIn(tabs, tab) && isChanged(tab));

  try {
    sessionStorage.setItem(TABS, JSON.stringify({ activeTabIndex, tabs }));
    localStorage.setItem(TABS, JSON.stringify({ activeTabIndex, tabs: [...merged, ...fromOthers] }));
    lastTabs = tabs;
  } catch (error) {
    console.warn("The tabs could not be saved.", error); // a full storage must not stop the editor
  }
}

function readTabs() {
  const state = parseTabs(sessionStorage.getItem(TABS) ?? localStorage.getItem(TABS));
  lastTabs = state?.tabs ?? [];
  return state && JSON.stringify(state);
}

export const storage = {
  getItem(key) {
    if (NOT_SAVED.includes(key)) return null;
    return key === TABS ? readTabs() : localStorage.getItem(key);
  },
  setItem(key, text) {
    if (key === TABS) saveTabs(JSON.parse(text));
    else if (!NOT_SAVED.includes(key)) localStorage.setItem(key, text);
  },
  removeItem: (key) => localStorage.removeItem(key),
  /** Loads the page again too, since GraphiQL would save the tabs that it still has in memory. */
  clear() {
    isCleared = true;
    for (const area of [sessionStorage, localStorage]) {
      for (const key of ownKeys(area)) area.removeItem(key);
    }
    location.reload();
  },
  get length() {
    return ownKeys(localStorage).length;
  },
};
