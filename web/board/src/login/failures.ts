// Why the user is not signed in, and what they can do about it.
import type { Tone } from "../ui/Notice";
import { OIDC } from "./settings";

export class Failure extends Error {
  constructor(
    readonly title: string,
    /** In the words of whoever refused. */
    readonly detail: string,
    readonly advice: string,
    readonly tone: Tone = "bad",
  ) {
    super(`${title} ${detail}`);
  }
}

/** A failure that may pass, so that the same request is worth another try. */
export class Outage extends Failure {}

const AGAIN = OIDC ? "Sign in again" : "Paste a new token";

export function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  return new Failure("Signing in failed.", String(error), "Reload the page, and try again.");
}

export function sessionEnded(detail: string): Failure {
  return new Failure("Your session has ended.", detail, `${AGAIN} to carry on where you were.`, "warn");
}

export function signedOut(ofProvider: boolean): Failure {
  const advice = ofProvider ? "On a shared computer, also sign out of your identity provider." : "";
  return new Failure("You have signed out.", "", advice, "quiet");
}
