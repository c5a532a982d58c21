// Prints the bundle that `ambit serve` serves as /chat.js, with the licences of the packages in it.

import { readdirSync, readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const MAX_GZIPPED_BYTES = 100_000;

const { outputFiles, metafile } = buildSync({
  entryPoints: ["src/element.tsx"],
  loader: { ".css": "text" },
  target: "es2022",
  bundle: true,
  minify: true,
  metafile: true,
  legalComments: "none",
  write: false,
});

function licenceOf(name: string): string {
  const file = readdirSync(`node_modules/${name}`).find((file) => /^licen[cs]e/i.test(file));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8").trim()}`;
}

const packages = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /^node_modules\/([^/]+)/.exec(path)?.[1] ?? []),
);
const bundle = `${outputFiles[0].text}/*! This script includes:\n\n${[...packages].sort().map(licenceOf).join("\n\n\n")}\n*/\n`;
const size = gzipSync(bundle).length;
if (size > MAX_GZIPPED_BYTES) throw new Error(`the bundle has ${size} bytes gzipped`);
process.stderr.write(`chat.js has ${size} bytes gzipped.\n`);
process.stdout.write(bundle);
