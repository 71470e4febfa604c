import "./ui/base.css";
import "./ui/parts.css";
import "./frame/frame.css";
import { createRoot } from "react-dom/client";
import { ENDPOINT } from "./api/request";
import { Board } from "./Board";
import { Login } from "./login/Login";

// A link to `/` with a request after `#` is meant for GraphiQL, but the server cannot see that part.
if (new URLSearchParams(location.hash.slice(1)).has("query")) location.replace(ENDPOINT + location.hash);

createRoot(document.getElementById("board") as HTMLElement).render(
  <Login>
    <Board />
  </Login>,
);
