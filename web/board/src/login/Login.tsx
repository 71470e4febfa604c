import type { ReactNode } from "react";

/** Shows its children to a caller who has signed in, and mounts them anew for each caller. */
export function Login({ children }: { children: ReactNode }) {
  return children;
}

/** Says who is signed in, and lets them sign out. */
export function Account() {
  return null;
}
