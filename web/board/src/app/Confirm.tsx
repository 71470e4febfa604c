// The end of a dialog that writes: the choice to prune, the button, and what came of it.
import { useMutation } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import type { Reply } from "../api/request";
import { Notice } from "../ui/Notice";

type Props = {
  verb: string;
  /** False until the dialog has shown what would change, or that this is not known. */
  isReady: boolean;
  prune: boolean;
  onPrune: (prune: boolean) => void;
  /** Resolves to a sentence if nothing was sent. It must send nothing once the dialog is `closed`. */
  send: (closed: AbortSignal) => Promise<Reply<object> | string>;
  onDone: () => void;
};

export function Confirm({ verb, isReady, prune, onPrune, send, onDone }: Props) {
  const attempt = useRef<AbortController>(null);
  useEffect(() => () => attempt.current?.abort(), []);

  // It is never repeated, since a lost reply does not mean that nothing was written.
  const write = useMutation({
    networkMode: "always",
    async mutationFn() {
      attempt.current = new AbortController();
      const reply = await send(attempt.current.signal);
      if (typeof reply === "string") return reply;
      const isWritten = Object.values(reply.data).some(Boolean);
      return isWritten ? null : (reply.errors?.[0]?.message ?? "The gateway refused it.");
    },
  });
  return (
    <div className="confirm stack">
      {write.data && (
        <Notice tone="bad" title="Not accepted.">
          {write.data}
        </Notice>
      )}
      {write.error && (
        <Notice tone="bad" title="It is not known whether Argo CD has the request.">
          {write.error.message} Look at the app's timeline before you try again.
        </Notice>
      )}
      <div className="row apart">
        <label className="row">
          <input
            type="checkbox"
            checked={prune}
            disabled={write.isPending}
            onChange={({ target }) => onPrune(target.checked)}
          />
          Prune: delete the objects that this state lacks
        </label>
        <button
          type="button"
          className="primary"
          disabled={!isReady || write.isPending}
          onClick={() => write.mutate(undefined, { onSuccess: (refusal) => refusal === null && onDone() })}
        >
          {write.isPending ? "Working…" : verb}
        </button>
      </div>
    </div>
  );
}
