import type { ReactNode } from "react";
import { useAnswer } from "../api/answers";
import type { Operation } from "../api/graphql";
import { Answered } from "../ui/Answered";
import { OpenInGraphiQL } from "../ui/Screen";

type Props<App> = {
  id: string;
  operation: Operation<{ gitOpsApp: App | null }, { id: string }>;
  subject: string;
  /** A sentence or a control, beside the link to GraphiQL. */
  lead: ReactNode;
  /** `hasErrors` tells a null that is not known from one that means "none". */
  children: (app: App, hasErrors: boolean) => ReactNode;
};

/** A tab of the app's screen that shows one query. */
export function Panel<App>({ id, operation, subject, lead, children }: Props<App>) {
  const answer = useAnswer(operation, { id });
  return (
    <>
      <div className="row apart muted">
        {lead}
        <OpenInGraphiQL operation={operation} variables={{ id }} />
      </div>
      <Answered answer={answer} subject={subject}>
        {({ gitOpsApp }) => gitOpsApp && children(gitOpsApp, Boolean(answer.reply?.errors))}
      </Answered>
    </>
  );
}
