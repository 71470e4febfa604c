import { graphql, type ResultOf } from "../api/graphql";
import { counted, sentence } from "./format";
import { Notice } from "./Notice";
import { Time } from "./Time";

const SHOWN_GAPS = 3;

export const COVERAGE = graphql(`
  fragment Coverage on GitOpsCoverage { complete since gaps { plane since until } }
`);

export type Coverage = ResultOf<typeof COVERAGE>;

/** Says which times the ledger did not see. `reason` replaces the general explanation. */
export function CoverageNotice({ coverage, reason }: { coverage: Coverage; reason?: string | null }) {
  const { complete, since, gaps } = coverage;
  if (complete) return null;
  const general = since ? (
    <>
      The gateway has recorded since <Time at={since} />. For earlier times it has only Argo CD's own history.
    </>
  ) : (
    "The gateway has recorded nothing, so it has only Argo CD's own history."
  );
  return (
    <Notice tone={gaps.length ? "warn" : "unknown"} title="Something may be missing.">
      {reason ? sentence(reason) : general}
      <ul>
        {gaps.slice(-SHOWN_GAPS).map((gap) => (
          <li key={gap.plane + gap.since}>
            Not watched on {gap.plane}: <Time at={gap.since} /> to <Time at={gap.until} />
          </li>
        ))}
        {gaps.length > SHOWN_GAPS && <li>And {counted(gaps.length - SHOWN_GAPS, "earlier gap")}.</li>}
      </ul>
    </Notice>
  );
}

export function StaleNotice({ isStale }: { isStale: boolean }) {
  if (!isStale) return null;
  return (
    <Notice tone="warn" title="Stale.">
      This is the last state that the gateway saw, and may be out of date. Check Argo CD before you act on it.
    </Notice>
  );
}
