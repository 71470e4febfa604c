import { useWindowVirtualizer } from "@tanstack/react-virtual";
import { type ReactElement, type ReactNode, useEffect, useLayoutEffect, useRef, useState } from "react";
import type { Pages } from "../api/answers";

const ROW_PIXELS = 37;
const ROWS_AHEAD = 30;
const ROWS_KEPT = 300;

type Props<Row> = {
  label: string;
  className?: string;
  /** The columns' titles, or their cells. */
  headings: string[] | ReactElement;
  rows: Row[];
  /** The number of rows on all pages, or -1 if that is not known. */
  total: number;
  /** Left out if `rows` has them all. */
  pages?: Pages<unknown, unknown>;
  keyOf: (row: Row) => string;
  cells: (row: Row) => ReactNode;
};

/** A table that draws only the rows in view, and asks for the next page before the reader reaches it. */
export function LongTable<Row>({ label, className = "", headings, rows, total, pages, keyOf, cells }: Props<Row>) {
  const body = useRef<HTMLTableSectionElement>(null);
  const [top, setTop] = useState(0);
  // Notices above the table come and go, so this follows every render.
  useLayoutEffect(() => {
    setTop(Math.round((body.current?.getBoundingClientRect().top ?? 0) + scrollY));
  });

  const virtualizer = useWindowVirtualizer({
    count: rows.length,
    estimateSize: () => ROW_PIXELS,
    overscan: 12,
    scrollMargin: top,
  });
  const items = virtualizer.getVirtualItems();
  const keys = items.map(({ index }) => keyOf(rows[index] as Row));
  const above = (items[0]?.start ?? top) - top;
  const below = virtualizer.getTotalSize() - ((items.at(-1)?.end ?? top) - top);

  const lastShown = items.at(-1)?.index ?? 0;
  const isNearEnd = lastShown >= rows.length - ROWS_AHEAD;
  useEffect(() => {
    if (!pages || pages.isLoading || pages.failure) return;
    if (isNearEnd && pages.hasMore) pages.loadMore();
    else if (rows === pages.nodes) pages.forgetAfter(lastShown + ROWS_KEPT);
  });

  return (
    <div className="card flush table-frame">
      <table className={`list ${className}`} aria-label={label} aria-rowcount={total < 0 ? -1 : total + 1}>
        <thead>
          <tr aria-rowindex={1}>
            {Array.isArray(headings) ? headings.map((title, index) => <th key={index}>{title}</th>) : headings}
          </tr>
        </thead>
        <tbody ref={body}>
          {above > 0 && <tr className="spacer" style={{ height: above }} />}
          {items.map(({ index }, position) => {
            const row = rows[index] as Row;
            // An app that moves while the pages are read can be on two of them, until the next refresh.
            const key = keys.indexOf(keyOf(row)) === position ? keyOf(row) : index;
            return (
              <tr key={key} ref={virtualizer.measureElement} data-index={index} aria-rowindex={index + 2}>
                {cells(row)}
              </tr>
            );
          })}
          {below > 0 && <tr className="spacer" style={{ height: below }} />}
        </tbody>
      </table>
      {pages?.hasMore && <p className="loading">Reading more…</p>}
    </div>
  );
}
