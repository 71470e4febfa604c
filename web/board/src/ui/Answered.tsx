import { type ReactNode, useEffect, useState } from "react";
import type { Answer } from "../api/answers";
import { sentence } from "./format";
import { Notice } from "./Notice";
import { Problems } from "./Problems";
import { Time, useHasPassed } from "./Time";

const UNNOTICED_MS = 1_000;

type Props<Data> = {
  answer: Answer<Data>;
  /** What is being read, such as "the apps". */
  subject: string;
  children: (data: Data) => ReactNode;
};

export function Loading({ subject }: { subject: string }) {
  return (
    <p className="loading" role="status">
      Reading {subject}…
      <span className="later"> The first read of a repository can take a while. You can use the rest of the page.</span>
    </p>
  );
}

/** Says nothing at first, so that a quick answer does not move the page. */
function StillLoading({ subject }: { subject: string }) {
  const [isSlow, setSlow] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setSlow(true), UNNOTICED_MS);
    return () => clearTimeout(timer);
  }, []);
  return isSlow && <Loading subject={subject} />;
}

/** Shows an answer together with everything that is wrong with it. Every query on the board goes through this. */
export function Answered<Data>({ answer, subject, children }: Props<Data>) {
  const { reply, failure, isOutdated } = answer;
  const isOverdue = useHasPassed(answer.overdueAt);
  if (!reply && !failure) return <Loading subject={subject} />;
  return (
    <div className="stack" aria-busy={isOutdated}>
      {isOutdated && !failure && <StillLoading subject={subject} />}
      {failure && (
        <Notice tone="bad" title={reply ? "Out of date." : `Cannot read ${subject}.`}>
          {failure.message}{" "}
          {reply && (
            <>
              This is as of <Time at={answer.receivedAt} />.{" "}
            </>
          )}
          <button type="button" className="plain" onClick={() => answer.refresh()}>
            Try again
          </button>
        </Notice>
      )}
      {isOverdue && !failure && (
        <Notice tone="warn" title="Waiting for a newer answer.">
          This is as of <Time at={answer.receivedAt} />.
        </Notice>
      )}
      {reply && <Problems reply={reply} />}
      {reply && children(reply.data)}
    </div>
  );
}

/** Says that there is nothing to list, and what to do about that. */
export function Empty({ children }: { children: ReactNode }) {
  return <p className="empty">{children}</p>;
}

/** Says why a value with `complete` and `reason` may lack something. */
export function Incomplete({ of }: { of: { complete: boolean; reason: string | null } }) {
  if (of.complete) return null;
  return (
    <Notice tone="unknown" title="Incomplete.">
      {sentence(of.reason)}
    </Notice>
  );
}
