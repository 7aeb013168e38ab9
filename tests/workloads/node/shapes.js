// Runs for ever in the shape that its first argument names.

const { Worker, isMainThread } = require("node:worker_threads");

let sink = 1;

function spin(turns) {
  let value = sink;
  for (let turn = 0; turn < turns; turn++) value = Math.imul(value, value) ^ turn;
  sink = value;
}

function repeat(work) {
  const warm = performance.now() + 300;
  while (performance.now() < warm) work();
  console.log("ready");
  for (;;) work();
}

function descend(depth) {
  if (depth === 1) spin(1_000_000);
  else descend(depth - 1);
}

async function afterAwait() {
  console.log("ready");
  for (;;) {
    await null;
    spin(1_000_000);
  }
}

function compare(left, right) {
  spin(1000);
  return left - right;
}

function fromC() {
  spin(100_000);
}

// (func (export "spin") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
const COUNTDOWN = "0061736d0100000001050160017f0003020100070801047370696e00000a100" + "10e000340200041016b22000d000b0b";

function callEven(work) {
  for (let turn = 0; turn < 30_000; turn++) work(turn);
}

function callOdd(work) {
  for (let turn = 0; turn < 30_000; turn++) work(turn);
}

let generated = 0;

// Each function has a number of its own, which also picks its caller.
function churn() {
  const number = generated++;
  const work = new Function(`
    function step${number}(value) {
      for (let turn = 0; turn < 100; turn++) value = Math.imul(value, value) ^ turn;
      return value;
    }
    return function work${number}(value) { globalThis.kept = [step${number}(value)]; };
  `)();
  if (number % 2 === 0) callEven(work);
  else callOdd(work);
  work("a string, to deoptimise it");
  if (number % 3 === 0) globalThis.gc();
}

const shapes = {
  deep: () => repeat(() => descend(1000)),
  async: afterAwait,
  builtin: () => repeat(() => [5, 3, 9, 1, 7, 2, 8].sort(compare)),
  short() {
    const coins = [() => 1, () => 2, () => sink, () => 5, (text) => `${text}!`.length];
    repeat(function count() {
      for (let turn = 0; turn < 10_000; turn++) sink ^= coins[turn % coins.length](turn);
    });
  },
  worker: () => (isMainThread ? new Worker(__filename, { argv: ["worker"] }) : inWorker()),
  addon() {
    const module = { exports: {} };
    process.dlopen(module, process.argv[3]);
    repeat(function intoC() {
      module.exports(fromC);
    });
  },
  webassembly() {
    const { exports } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(COUNTDOWN, "hex")));
    repeat(function intoWasm() {
      exports.spin(1_000_000);
    });
  },
  regexp: () =>
    repeat(function match() {
      sink = Number(/^(a+)+$/.test("aaaaaaaaaaaaaaaaaab"));
    }),
  churn: () => repeat(churn),
  blocked() {
    require("node:fs").writeSync(1, "ready\n");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },
};

function inWorker() {
  require("node:fs").writeSync(1, "ready\n");
  for (;;) spin(1_000_000);
}

shapes[process.argv[2]]();
