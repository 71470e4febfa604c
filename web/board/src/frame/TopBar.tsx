import { useEffect, useState } from "react";
import { Link, useLocation } from "wouter";
import { Account } from "../login/Login";
import { ConnectionBadge } from "./Freshness";

const SCREENS = {
  "/": "Fleet",
  "/changes": "Changes",
  "/services": "Services",
  "/delivery": "Delivery",
  "/preview": "Preview",
};
const THEME_KEY = "board:theme";

function ThemeMenu() {
  const [theme, setTheme] = useState(localStorage.getItem(THEME_KEY) ?? "system");
  useEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem(THEME_KEY, theme);
  }, [theme]);
  return (
    <select aria-label="Theme" value={theme} onChange={({ target }) => setTheme(target.value)}>
      <option value="system">Auto theme</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}

export function TopBar() {
  const [current] = useLocation();
  return (
    <header className="top-bar">
      <span className="brand">
        <img src="assets/icon.svg" alt="" width={18} height={18} />
        gitops-gateway
      </span>
      <nav aria-label="Screens">
        {Object.entries(SCREENS).map(([path, title]) => (
          <Link key={path} href={path} aria-current={path === current && "page"}>
            {title}
          </Link>
        ))}
      </nav>
      <div className="row">
        <ConnectionBadge />
        <ThemeMenu />
        <Account />
      </div>
    </header>
  );
}
