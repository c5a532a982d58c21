// What an answer rests on: each query, and the rows that the journal has for it.

import type { ComponentChild } from "preact";
import { useState } from "preact/hooks";
import { useChat } from "./context";
import { Scrolling } from "./parts";
import { csvOf, headingOf, isObject, numberOf, type Table, tablesOf, textOf } from "./tables";
import type { Call } from "./types";

const MAX_CELL_LENGTH = 500;
const MAX_SHOWN_ROWS = 200;
const MAX_JSON_LENGTH = 20_000;

/** A call that failed is a step like any other. The model has read its error, and usually corrects it. */
export function Source({ call }: { call: Call }): ComponentChild {
  const { say } = useChat();
  const [isOpen, setOpen] = useState(false);
  const tables = tablesOf(call.result);
  const count = tables.reduce((sum, table) => sum + table.rows.length, 0);
  const note = call.hasFailed ? say("noResult") : tables.length > 0 && say("rows", { count });
  const query = Object.entries(isObject(call.arguments) ? call.arguments : {}).map(([name, value]) =>
    name === "sql" ? textOf(value) : `${name}: ${textOf(value)}`,
  );
  return (
    <details class="source" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {call.title}
        {note && ` · ${note}`}
      </summary>
      {isOpen && query.length > 0 && <pre>{query.join("\n")}</pre>}
      {isOpen && tables.map((table) => <Rows key={table.name} table={table} />)}
      {isOpen && tables.length === 0 && call.result !== null && (
        <pre>{shortened(JSON.stringify(call.result, null, 2), MAX_JSON_LENGTH)}</pre>
      )}
    </details>
  );
}

function Rows({ table }: { table: Table }): ComponentChild {
  const { say } = useChat();
  const isNumeric = table.columns.map((_, column) =>
    table.rows.every((row) => row[column] === null || numberOf(row[column]) !== undefined),
  );
  const align = (column: number): string | undefined => (isNumeric[column] ? "right" : undefined);
  if (table.rows.length === 0) return null;
  return (
    <>
      <Scrolling>
        <table>
          {table.name && <caption>{table.name}</caption>}
          <thead>
            <tr>
              {table.columns.map((column, index) => (
                <th key={index} scope="col" class={align(index)}>
                  {headingOf(column)}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {table.rows.slice(0, MAX_SHOWN_ROWS).map((row, index) => (
              <tr key={index}>
                {row.map((cell, column) => (
                  <td key={column} class={align(column)}>
                    <bdi>{shortened(textOf(cell), MAX_CELL_LENGTH)}</bdi>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </Scrolling>
      <div class="actions">
        <button type="button" onClick={() => download(table)}>
          {say("download")}
        </button>
        {(table.isCut || table.rows.length > MAX_SHOWN_ROWS) && <span class="quiet">{say("moreRows")}</span>}
      </div>
    </>
  );
}

function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

function download(table: Table): void {
  const href = URL.createObjectURL(new Blob([csvOf(table)], { type: "text/csv;charset=utf-8" }));
  Object.assign(document.createElement("a"), { href, download: `${table.name || "rows"}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
