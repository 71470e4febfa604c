import type { Problem, Reply } from "../api/request";
import { counted } from "./format";
import { AppLink } from "./links";
import { Notice, type Tone } from "./Notice";

const SHOWN = 4;

const HEADINGS: Record<string, [Tone, string]> = {
  FORBIDDEN: ["unknown", "Not allowed."],
  BAD_USER_INPUT: ["bad", "Check what you entered."],
  NOT_FOUND: ["warn", "Not found."],
  CONFLICT: ["bad", "Conflict."],
};

function ProblemNotice({ problem, isWarning }: { problem: Problem; isWarning: boolean }) {
  const { code = "", appsInDoubt } = problem.extensions ?? {};
  const [tone, title] = HEADINGS[code] ?? ["warn", "Incomplete."];
  if (isWarning) {
    return (
      <Notice tone="warn" title="Note.">
        {problem.message}
      </Notice>
    );
  }
  if (!appsInDoubt) {
    return (
      <Notice tone={tone} title={title}>
        {problem.message}
      </Notice>
    );
  }
  return (
    <Notice tone="unknown" title="Some apps are in doubt, and are not listed.">
      {problem.message}
      <details>
        <summary>Check them by hand</summary>
        <ul className="row">
          {appsInDoubt.map((id) => (
            <li key={id}>
              <AppLink id={id}>{id.replace(/^\w+:/, "")}</AppLink>
            </li>
          ))}
        </ul>
      </details>
    </Notice>
  );
}

/** A reply's errors and warnings, each message once. */
export function Problems({ reply }: { reply: Reply<unknown> }) {
  const warnings = reply.extensions?.warnings ?? [];
  const byMessage = new Map([...(reply.errors ?? []), ...warnings].map((problem) => [problem.message, problem]));
  const notices = [...byMessage.values()].map((problem) => (
    <ProblemNotice key={problem.message} problem={problem} isWarning={warnings.includes(problem)} />
  ));
  return (
    <>
      {notices.slice(0, SHOWN)}
      {notices.length > SHOWN && (
        <details>
          <summary>{counted(notices.length - SHOWN, "more problem")}</summary>
          <div className="stack tight">{notices.slice(SHOWN)}</div>
        </details>
      )}
    </>
  );
}
