// What GraphiQL saves in the browser.
//
// Each window keeps its own tabs in sessionStorage, which survives a reload. localStorage holds the tabs and the history
// of all windows, merged, and a new window starts from there. Headers are never saved, because one may hold a token.

export const HISTORY_LENGTH = 20;

const PREFIX = "graphiql:";
const TABS = `${PREFIX}tabState`;
const HISTORY = `${PREFIX}queries`;
const FAVORITES = `${PREFIX}favorites`;
// These repeat the active tab, and would put one window's text into another's editor.
const NOT_SAVED = [`${PREFIX}query`, `${PREFIX}variables`];

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const ownKeys = (area) => Object.keys(area).filter((key) => key.startsWith(PREFIX));

// For each list of requests, the text that this window last read or wrote.
const lastSeen = new Map();

function listIn(text, field) {
  try {
    return JSON.parse(text)?.[field] ?? [];
  } catch {
    return []; // damaged text is replaced by the next save
  }
}

function savedTab({ id, title, query, variables, operationName }) {
  return { id, title, query, variables, operationName, headers: null, response: null };
}

/** Saves this window's tabs. The shared copy keeps what other windows have added or edited since. */
export function saveTabs(state) {
  const tabs = state.tabs.map(savedTab);
  const before = listIn(sessionStorage.getItem(TABS) ?? lastSeen.get(TABS), "tabs").map(savedTab);
  const shared = listIn(localStorage.getItem(TABS), "tabs");
  const find = (list, tab) => list.find(({ id }) => id === tab.id);

  const newest = tabs.map((tab) => (same(tab, find(before, tab)) && find(shared, tab)) || tab);
  const fromOthers = shared.filter((tab) => !find(before, tab) && !find(tabs, tab));

  const { activeTabIndex } = state;
  try {
    sessionStorage.setItem(TABS, JSON.stringify({ activeTabIndex, tabs }));
    localStorage.setItem(TABS, JSON.stringify({ activeTabIndex, tabs: [...newest, ...fromOthers] }));
  } catch (error) {
    console.warn("The tabs could not be saved.", error); // a full storage must not stop the editor
  }
}

/** Saves the history or the favourites, and keeps the entries that other windows have added. */
function saveRequests(key, text) {
  const field = key.slice(PREFIX.length);
  const own = listIn(text, field).map(({ headers, ...request }) => request);
  const known = [...own, ...listIn(lastSeen.get(key), field)];
  const shared = listIn(localStorage.getItem(key), field);

  const fromOthers = shared.filter((request) => !known.some((other) => same(request, other)));
  const merged = [...fromOthers, ...own];

  localStorage.setItem(key, JSON.stringify({ [field]: key === HISTORY ? merged.slice(-HISTORY_LENGTH) : merged }));
  lastSeen.set(key, JSON.stringify({ [field]: own }));
}

export const storage = {
  getItem(key) {
    if (NOT_SAVED.includes(key)) return null;
    const text = sessionStorage.getItem(key) ?? localStorage.getItem(key);
    lastSeen.set(key, text);
    return text;
  },
  setItem(key, text) {
    if (key === TABS) saveTabs(JSON.parse(text));
    else if (key === HISTORY || key === FAVORITES) saveRequests(key, text);
    else if (!NOT_SAVED.includes(key)) localStorage.setItem(key, text);
  },
  removeItem: (key) => localStorage.removeItem(key),
  clear() {
    for (const area of [sessionStorage, localStorage]) {
      for (const key of ownKeys(area)) area.removeItem(key);
    }
  },
  get length() {
    return ownKeys(localStorage).length;
  },
};
