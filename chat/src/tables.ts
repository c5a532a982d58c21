// The rows in a tool's result, and their CSV.

import type { Json } from "./types";

const MAX_DEPTH = 3;
const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
/** A spreadsheet runs a cell that starts with one of these, in its wide form too. */
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/;

export interface Table {
  /** The entity, in a result that has the rows of several. */
  name: string;
  columns: { name: string; unit: string }[];
  rows: Json[][];
  isCut: boolean;
}

type JsonObject = { [name: string]: Json };

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function tablesOf(result: Json, depth = 0): Table[] {
  if (depth > MAX_DEPTH) return [];
  if (isObject(result) && Array.isArray(result.rows)) return [table(result.rows, result)];
  if (
    Array.isArray(result) &&
    result.length > 0 &&
    result.every((item) => isObject(item) && !("rows" in item))
  )
    return [table(result, {})];
  const members = typeof result === "object" && result ? Object.values(result) : [];
  return members.flatMap((member) => tablesOf(member, depth + 1));
}

function table(rows: Json[], { columns, units, entity, truncated, more, nextCursor }: JsonObject): Table {
  const declared = Array.isArray(columns) ? columns.filter(isObject) : undefined;
  const names = declared?.map(({ name }) => textOf(name)) ?? [
    ...new Set(rows.filter(isObject).flatMap(Object.keys)),
  ];
  const unitOf = (name: string, index: number): Json | undefined =>
    declared ? declared[index]?.unit : isObject(units) && Object.hasOwn(units, name) ? units[name] : null;
  const cells = (row: Json): Json[] =>
    isObject(row)
      ? names.map((name) => (Object.hasOwn(row, name) ? (row[name] ?? null) : null))
      : [row].flat();
  return {
    name: textOf(entity),
    columns: names.map((name, index) => ({ name, unit: textOf(unitOf(name, index)) })),
    rows: rows.map(cells),
    isCut: truncated === true || more === true || typeof nextCursor === "string",
  };
}

export function textOf(value: Json | undefined): string {
  return value === null || value === undefined
    ? ""
    : typeof value === "string"
      ? value
      : JSON.stringify(value);
}

/** Decimals and long integers arrive as strings. */
export function numberOf(value: Json | undefined): number | undefined {
  return NUMBER.test(textOf(value)) && Number.isFinite(Number(value)) ? Number(value) : undefined;
}

export function headingOf({ name, unit }: Table["columns"][number]): string {
  return unit ? `${name} (${unit})` : name;
}

/** It starts with a byte-order mark, without which Excel does not read UTF-8. */
export function csvOf({ columns, rows }: Table): string {
  const cell = (value: Json): string => {
    const text = textOf(value);
    const inert = FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
    return `"${inert.replaceAll('"', '""')}"`;
  };
  return `\uFEFF${[columns.map(headingOf), ...rows].map((row) => `${row.map(cell).join(",")}\r\n`).join("")}`;
}
