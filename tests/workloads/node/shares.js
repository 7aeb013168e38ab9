// Spends 60%, 30% and 10% of its time in three functions. For each line of input it prints their CPU
// seconds since the last. With an argument it runs that many rounds, and prints how long they took.

const clocks = [0, 0, 0];
let lapStart = 0;
let sink = 1;
let dice = 1;

class Till {
  sixty(value, tenth) {
    for (let turn = 0; turn < 6 * tenth; turn++) value = Math.imul(value, value) ^ turn; // sixty
    return value;
  }
}

function thirty(value, tenth) {
  for (let turn = 0; turn < 3 * tenth; turn++) value = Math.imul(value, value) ^ turn; // thirty
  return value;
}

const ten = (value, tenth) => {
  for (let turn = 0; turn < tenth; turn++) value = Math.imul(value, value) ^ turn; // ten
  return value;
};

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function lap(clock) {
  const now = cpuSeconds();
  clocks[clock] += now - lapStart;
  lapStart = now;
}

const till = new Till();

function round(tenth) {
  sink = till.sixty(sink, tenth); // calls sixty
  lap(0);
  sink = thirty(sink, tenth);
  lap(1);
  sink = ten(sink, tenth);
  lap(2);
}

// Their lengths vary, since rounds of one length can fall in step with the ticks.
function rounds(count, tenth) {
  for (let done = 0; done < count; done++) {
    dice = (dice * 75) % 65_537;
    round((tenth * (0.5 + dice / 65_537)) | 0);
  }
}

function forEver() {
  rounds(10, 100_000);
  setImmediate(forEver);
}

// Only many short calls get a function optimised with its callees inside it.
const warm = performance.now() + 500;
while (performance.now() < warm) rounds(10, 20);
rounds(5, 100_000);
console.log("ready");
if (process.argv[2]) {
  dice = 1;
  const start = performance.now();
  rounds(Number(process.argv[2]), 100_000);
  console.log((performance.now() - start) / 1e3);
} else {
  process.stdin.on("data", () => {
    console.log(JSON.stringify(clocks));
    clocks.fill(0);
  });
  forEver();
}
