import { pick, useGraphiQL } from "@graphiql/react";
import { useEffect } from "react";

const NARROW = "(max-width: 760px)"; // as in app.css
const NARROW_FONT_PX = 12;

/** Wraps long lines, so that none is cut off beside an open panel, and uses a smaller font on a narrow screen. */
export function FitEditors() {
  const editors = useGraphiQL(pick("queryEditor", "variableEditor", "headerEditor", "responseEditor"));

  useEffect(() => {
    const font = matchMedia(NARROW).matches ? { fontSize: NARROW_FONT_PX } : {};
    for (const editor of Object.values(editors)) editor?.updateOptions({ wordWrap: "on", ...font });
  }, [editors]);

  return null;
}
