// GraphiQL's history keeps each request's headers, and a header may hold a token.
const LISTS_OF_REQUESTS = ["graphiql:queries", "graphiql:favorites"];
const withoutHeaders = (text) =>
  JSON.stringify(JSON.parse(text), (key, value) => (key === "headers" ? undefined : value));

const ownKeys = () => Object.keys(localStorage).filter((key) => key.startsWith("graphiql:"));

export const storage = {
  getItem: (key) => localStorage.getItem(key),
  setItem: (key, text) => localStorage.setItem(key, LISTS_OF_REQUESTS.includes(key) ? withoutHeaders(text) : text),
  removeItem: (key) => localStorage.removeItem(key),
  clear: () => ownKeys().forEach((key) => localStorage.removeItem(key)),
  get length() {
    return ownKeys().length;
  },
};
