// A chart that the model has asked for. The model names a type and columns. Every number comes from a recorded result.

import type { ComponentChild } from "preact";
import { useChat } from "./context";
import { headingOf, isObject, numberOf, type Table, textOf } from "./tables";
import type { Json } from "./types";

const COLOURS = 8;

interface Point {
  /** As it is in the result. */
  text: string;
  value: number | undefined;
}

interface Data {
  type: "bar" | "line" | "pie";
  x: string;
  labels: string[];
  series: { name: string; points: Point[] }[];
  isCut: boolean;
}

function parsed(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Undefined unless some result has all the columns that the request names, with numbers in them. */
function dataFor(text: string, tables: Table[]): Data | undefined {
  const request = parsed(text);
  if (!isObject(request) || (request.type !== "bar" && request.type !== "line" && request.type !== "pie"))
    return;
  const names = [request.x, ...[request.y].flat()].slice(0, COLOURS + 1);
  const columnsIn = (table: Table): number[] =>
    names.map((name) => table.columns.findIndex((it) => it.name === name));
  const fitting = tables.filter((table) => !columnsIn(table).includes(-1));
  const table = fitting.at(typeof request.result === "number" && request.result < 0 ? request.result : -1);
  if (!table) return;
  const [x, ...series] = columnsIn(table).map((column) => ({
    name: table.columns
      .slice(column, column + 1)
      .map(headingOf)
      .join(),
    points: table.rows.map((row) => ({ text: textOf(row[column]), value: numberOf(row[column]) })),
  }));
  const values = series.flatMap(({ points }) => points.flatMap(({ value }) => value ?? []));
  if (!x || values.length === 0) return;
  // A pie needs all the parts of one whole, and few enough to tell apart.
  const fitsPie =
    series.length === 1 &&
    !table.isCut &&
    table.rows.length <= COLOURS &&
    Math.min(...values) >= 0 &&
    Math.max(...values) > 0;
  const type = request.type === "pie" && !fitsPie ? "bar" : request.type;
  return { type, x: x.name, labels: x.points.map(({ text }) => text || "—"), series, isCut: table.isCut };
}

/** Whether the answer asks for a chart that none of these results can give. */
export function lacksRows(answer: string, tables: Table[]): boolean {
  return [...answer.matchAll(/```chart\s([^`]*)```/g)].some(([, request = ""]) => !dataFor(request, tables));
}

export function Chart({ request, tables }: { request: string; tables: Table[] }): ComponentChild {
  const { say } = useChat();
  const data = dataFor(request, tables);
  if (!data) return <p class="quiet">{say("noChart")}</p>;
  const Drawing = { bar: Bars, line: Lines, pie: Pie }[data.type];
  return (
    <figure class={`chart ${data.type}`}>
      <figcaption>
        {say("chart", { x: data.x, y: data.series.map(({ name }) => name).join(", ") })}
      </figcaption>
      {data.series.length > 1 && <Legend names={data.series.map(({ name }) => name)} />}
      <Drawing {...data} />
      {data.isCut && <p class="quiet">{say("moreRows")}</p>}
    </figure>
  );
}

function Legend({ names }: { names: string[] }): ComponentChild {
  return (
    <ul class="legend">
      {names.map((name, index) => (
        <li key={index} class={`series-${index}`}>
          <bdi>{name}</bdi>
        </li>
      ))}
    </ul>
  );
}

/** The lowest and highest point, and a value's place between them in percent. The range always includes zero. */
function scaleOf({ series }: Data): { low: Point; high: Point; place: (value: number) => number } {
  const points = [{ text: "0", value: 0 }, ...series.flatMap(({ points }) => points)].filter(
    (it) => it.value !== undefined,
  );
  const low = points.reduce((low, point) => ((point.value ?? 0) < (low.value ?? 0) ? point : low));
  const high = points.reduce((high, point) => ((point.value ?? 0) > (high.value ?? 0) ? point : high));
  const [from, to] = [low.value ?? 0, high.value ?? 0];
  return { low, high, place: (value) => (100 * (value - from)) / (to - from || 1) };
}

/** The bars lie on their side, so that long labels fit a phone, and a screen reader reads each with its number. */
function Bars(data: Data): ComponentChild {
  const { place } = scaleOf(data);
  const bar = ({ text, value = 0 }: Point, index: number): ComponentChild => (
    <dd key={index} class={`series-${index}`}>
      <span class="track">
        <span
          style={{
            marginInlineStart: `${place(Math.min(value, 0))}%`,
            width: `${Math.abs(place(value) - place(0))}%`,
          }}
        />
      </span>
      <span>{text}</span>
    </dd>
  );
  return (
    <dl>
      {data.labels.map((label, row) => (
        <div key={row}>
          <dt>
            <bdi>{label}</bdi>
          </dt>
          {data.series.flatMap(({ points }) => points.slice(row, row + 1)).map(bar)}
        </div>
      ))}
    </dl>
  );
}

function Lines(data: Data): ComponentChild {
  const { labels, series } = data;
  const { low, high, place } = scaleOf(data);
  const at = (row: number, value: number): string =>
    `${labels.length > 1 ? (100 * row) / (labels.length - 1) : 50} ${100 - place(value)}`;
  // A missing value leaves a gap. `h0` draws a dot, so that a point between two gaps shows too.
  const path = (points: Point[]): string =>
    points
      .map(
        ({ value }, row) =>
          value !== undefined && `${points[row - 1]?.value === undefined ? "M" : "L"}${at(row, value)}h0`,
      )
      .filter(Boolean)
      .join("");
  const spoken = labels.map(
    (label, row) => `${label}: ${series.map(({ points }) => points[row]?.text).join(", ")}`,
  );
  return (
    <div class="plot" role="img" aria-label={spoken.join("; ")} dir="ltr">
      <div class="axis y">
        <span>{high.text}</span>
        <span>{low.text}</span>
      </div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        <path class="zero" d={`M0 ${100 - place(0)}H100`} />
        {series.map(({ points }, index) => (
          <path key={index} class={`series-${index}`} d={path(points)} />
        ))}
      </svg>
      <div class="axis x">
        <span>{labels[0]}</span>
        <span>{labels.length > 1 && labels.at(-1)}</span>
      </div>
    </div>
  );
}

function Pie({ labels, series }: Data): ComponentChild {
  const points = series[0]?.points ?? [];
  const sumOfFirst = (count: number): number =>
    points.slice(0, count).reduce((sum, { value = 0 }) => sum + value, 0);
  const end = (count: number): string => `${(100 * sumOfFirst(count)) / sumOfFirst(points.length)}%`;
  const slices = points.map((_, index) => `var(--series-${index}) ${end(index)} ${end(index + 1)}`);
  return (
    <div class="slices">
      <div class="disc" style={{ background: `conic-gradient(${slices.join(", ")})` }} />
      <Legend names={labels.map((label, row) => `${label}: ${points[row]?.text}`)} />
    </div>
  );
}
