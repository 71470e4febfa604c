import "./ui/base.css";
import { createRoot } from "react-dom/client";
import { Board } from "./Board";
import { Login } from "./login/Login";

createRoot(document.getElementById("board") as HTMLElement).render(
  <Login>
    <Board />
  </Login>,
);
