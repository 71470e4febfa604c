// The caller's token. Only the gateway's refusal ends a session, since this computer's clock may be wrong.
import { Failure, sessionEnded } from "./failures";
import { renew } from "./renewal";
import { loginState, type Session, update } from "./store";
import { refusalOf } from "./tokens";

const TICK_MS = 5_000; // One long timer would run late after the computer has slept.
const TRANSIT_MS = 5_000; // A token must outlast its way to the gateway.
const RECHECK_MS = 60_000;

let checkedAt = Date.now();
let isChecking = false;

function expiresWithin(session: Session, milliseconds: number): boolean {
  return session.expiresAt !== null && session.expiresAt <= Date.now() + milliseconds;
}

function isDue(session: Session): boolean {
  return session.renewal !== undefined && session.renewal.dueAt <= Date.now();
}

function interrupted(outage: Failure): Failure {
  const advice = "The board keeps trying, and returns when the identity provider answers.";
  return new Failure("Your session could not be renewed.", outage.detail, advice, "warn");
}

/** Asks the gateway about the token. If it is refused, renews it once, and otherwise ends the session. */
async function checkToken(mayRenew: boolean): Promise<void> {
  const asked = loginState().session;
  if (!asked) return;
  const refusal = await refusalOf(asked.token);
  const { session } = loginState();
  if (session?.id !== asked.id || session.token !== asked.token) return;
  if (refusal === null) return update({ failure: null });

  if (mayRenew && session.renewal) {
    const outage = await renew();
    if (loginState().session?.id !== session.id) return;
    return outage ? update({ failure: interrupted(outage) }) : checkToken(false);
  }
  const detail = session.renewalRefusal ? `The provider did not renew it: ${session.renewalRefusal}` : refusal;
  update({ session: null, failure: sessionEnded(detail) });
}

function startCheck(): void {
  if (isChecking) return;
  isChecking = true;
  checkedAt = Date.now();
  checkToken(true)
    .catch(() => {}) // The gateway is down, which the board itself shows.
    .finally(() => {
      isChecking = false;
    });
}

/** Renews the token before it expires, and notices its end, while the page sends nothing. */
export function watchSession(): void {
  setInterval(() => {
    const { session, failure } = loginState();
    if (!session) return;
    if (isDue(session)) renew();
    if (failure || expiresWithin(session, 0)) startCheck();
  }, TICK_MS);
}

/** Returns the token to send, or null if the gateway asks for none. */
export async function currentToken(): Promise<string | null> {
  const { session } = loginState();
  if (!session) return null;
  if (session.renewal && expiresWithin(session, TRANSIT_MS)) await renew();
  // A WebSocket whose token was revoked only reconnects, and reports no refusal.
  if (Date.now() - checkedAt > RECHECK_MS) startCheck();
  const now = loginState().session;
  return now?.id === session.id ? now.token : null;
}

/** Notes that the gateway has refused a token. That may have been an earlier one, so the present one is checked. */
export function reportRefusal(): void {
  startCheck();
}
