// Makes pages and pictures with the real binary.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const WORKSPACE = fileURLToPath(new URL("../../..", import.meta.url));
const TARGET = process.env.CARGO_TARGET_DIR ?? join(WORKSPACE, "target");
const PROFILER = process.env.PROFILER_BIN ?? join(TARGET, "debug/profiler");

export const WORKLOADS = join(WORKSPACE, "tests/workloads");

const scratch = mkdtempSync(join(tmpdir(), "profiler-page-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));
let filesMade = 0;

/**
 * Runs the profiler, and returns the path of each output by its extension.
 * @param {string[]} args
 * @param {string[]} extensions
 */
function run(args, extensions) {
  const stem = join(scratch, `out-${++filesMade}`);
  const paths = Object.fromEntries(extensions.map((it) => [it, `${stem}.${it}`]));
  const outputs = Object.values(paths).flatMap((path) => ["-o", path]);
  execFileSync(PROFILER, [args[0], "-q", ...outputs, ...args.slice(1)], { cwd: scratch });
  return paths;
}

/** @param {string} folded */
function save(folded) {
  const path = join(scratch, `in-${++filesMade}.folded`);
  writeFileSync(path, folded);
  return path;
}

/**
 * Converts folded text, and returns the output's path.
 * @param {string} folded
 */
export function convert(folded, extension = "html") {
  return run(["report", save(folded)], [extension])[extension];
}

/**
 * Converts a saved profile, and returns the page's path.
 * @param {string} path
 * @param {string[]} flags
 */
export function report(path, ...flags) {
  return run(["report", path, ...flags], ["html"]).html;
}

/**
 * Converts a saved profile of `tests/fixtures`, and returns the page's path.
 * @param {string} name
 * @param {string[]} flags
 */
export function convertFixture(name, ...flags) {
  return report(join(WORKSPACE, "tests/fixtures", name), ...flags);
}

/**
 * Compares two folded texts, and returns the paths of the page and the picture.
 * @param {string} before
 * @param {string} after
 * @param {string[]} flags
 */
export function compare(before, after, ...flags) {
  return run(["diff", save(before), save(after), ...flags], ["html", "svg"]);
}

/**
 * Records, and returns the page's path with the same recording's other outputs.
 * @param {string[]} args
 */
export function record(args) {
  const stats = join(scratch, `stats-${++filesMade}.json`);
  const paths = run(
    ["record", "--stats", stats, ...args],
    ["html", "svg", "folded", "txt", "pb.gz"],
  );
  const lines = readFileSync(paths.folded, "utf8").split("\n").filter(Boolean);
  const stacks = lines.map((line) => {
    const frames = line.replace(/ \d+$/, "").split(";");
    const value = Number(line.split(" ").at(-1));
    return { line, value, names: frames.map((frame) => frame.replace(/_\[[kijw]\]$/, "")) };
  });
  const allNames = [...new Set(stacks.flatMap(({ names }) => names))];
  /** @param {(stack: (typeof stacks)[number]) => boolean} isWanted */
  const sumWhere = (isWanted) => stacks.filter(isWanted).reduce((sum, it) => sum + it.value, 0);
  return {
    path: paths.html,
    svg: paths.svg,
    saved: paths["pb.gz"],
    table: readFileSync(paths.txt, "utf8"),
    stats: JSON.parse(readFileSync(stats, "utf8")),
    stacks,
    sumWhere,
    /** @param {RegExp} pattern Of a frame's name. */
    sumThrough: (pattern) => {
      const wanted = new Set(allNames.filter((name) => pattern.test(name)));
      return sumWhere(({ names }) => names.some((name) => wanted.has(name)));
    },
    /** @param {RegExp} pattern */
    sum: (pattern) => sumWhere(({ line }) => pattern.test(line)),
  };
}

/**
 * Builds a C workload under `name`, which is then its processes' name.
 * @param {string} workload
 * @param {string} name
 */
export function build(workload, name = workload) {
  const [source, output] = [join(WORKLOADS, `${workload}.c`), join(scratch, name)];
  execFileSync("gcc", ["-O2", "-g", "-pthread", source, "-o", output]);
  return output;
}

/**
 * 100,000 distinct stacks of 32 frames, over 3,000 functions, with skewed weights.
 */
export function manyStacks() {
  let seed = 1;
  /** @param {number} below */
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const lines = Array.from({ length: 100_000 }, (_, stack) => {
    let frame = 0;
    const frames = Array.from({ length: 30 }, (__, depth) => {
      frame = (frame * 7 + 1 + Math.min(random(depth < 12 ? 3 : 5), random(4))) % 2900;
      return `module_${frame % 40}::function_${frame}`;
    });
    return `app;${frames.join(";")};leaf_${stack % 100} ${1 + (stack % 3)}`;
  });
  return `${lines.join("\n")}\n`;
}
