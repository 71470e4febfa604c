import "./ui/base.css";
import "./ui/parts.css";
import "./frame/frame.css";
import { createRoot } from "react-dom/client";
import { Board } from "./Board";
import { Login } from "./login/Login";

createRoot(document.getElementById("board") as HTMLElement).render(
  <Login>
    <Board />
  </Login>,
);
