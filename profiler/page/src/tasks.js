// The lists of processes and of threads.

import { typedElement } from "./dom.js";
import { formatCount, formatShare } from "./format.js";

/**
 * @import { Settings } from "./address.js"
 * @import { Profile, Task } from "./profile.js"
 */

/** A build runs thousands of processes of one name; a list of them all helps nobody. */
const MOST_IDS_PER_NAME = 50;

/** Offers each name, heaviest first, followed by its ids where it has several. */
class TaskList {
  /**
   * @param {string} id
   * @param {string} plural
   * @param {Task[]} tasks
   * @param {() => void} onChange
   */
  constructor(id, plural, tasks, onChange) {
    this.plural = plural;
    this.tasks = tasks;
    this.list = typedElement(id, HTMLSelectElement);
    /** A name, a name and an id as in `postgres/4242`, or nothing for all. */
    this.choice = "";
    this.offered = "";
    this.list.addEventListener("change", () => {
      this.choice = this.list.value;
      onChange();
    });
  }

  /** @param {Task} task */
  has(task) {
    return !this.choice || this.choice === nameOfTask(task) || this.choice === keyOfTask(task);
  }

  /** @param {string} [choice] */
  restore(choice = "") {
    this.choice = choice;
    if (!this.tasks.some((task) => this.has(task))) this.choice = "";
  }

  /** @param {Float64Array} values By task. */
  show(values) {
    const options = [[`All ${this.plural}`, ""], ...this.options(values)];
    // Replacing the options would close a list that is open.
    if (this.offered !== JSON.stringify(options)) {
      this.offered = JSON.stringify(options);
      this.list.replaceChildren();
      for (const [label, value] of options) this.list.add(new Option(label, value));
    }
    this.list.value = this.choice;
  }

  /** @param {Float64Array} values */
  options(values) {
    const all = values.reduce((sum, value) => sum + value, 0);
    /** @type {Map<string, {members: (Task & {value: number})[], value: number}>} */
    const names = new Map();
    this.tasks.forEach((task, index) => {
      if (!values[index] && !(this.choice && this.has(task))) return;
      const group = names.get(nameOfTask(task)) ?? { members: [], value: 0 };
      group.members.push({ ...task, value: values[index] });
      group.value += values[index];
      names.set(nameOfTask(task), group);
    });
    const heaviestFirst = [...names].sort(([, a], [, b]) => b.value - a.value);
    return heaviestFirst.flatMap(([name, { members, value }]) => {
      const count = members.length;
      // In a very large profile, one member with no id stands for all the light ones.
      const many = members.every(({ id }) => id) ? formatCount(count) : "many";
      const detail = count > 1 ? `${many} ${this.plural}` : members[0].id;
      const label = `${name}${detail ? ` (${detail})` : ""} · ${formatShare(value, all)}`;
      const listed = members
        .sort((a, b) => b.value - a.value)
        .filter(
          (it, rank) => (count > 1 && rank < MOST_IDS_PER_NAME) || keyOfTask(it) === this.choice,
        )
        .map((it) => [
          `\u2003${name} (${it.id || "others"}) · ${formatShare(it.value, all)}`,
          keyOfTask(it),
        ]);
      return [[label, name], ...listed];
    });
  }
}

/** @param {Task} task */
function nameOfTask({ name }) {
  return name || "unknown";
}

/** @param {Task} task */
function keyOfTask(task) {
  return `${nameOfTask(task)}/${task.id}`;
}

export class TaskFilter {
  /**
   * @param {Profile} profile
   * @param {() => void} onChange
   */
  constructor({ processes, threads }, onChange) {
    this.profile = { processes, threads };
    this.threads = new TaskList("thread", "threads", threads, onChange);
    this.processes = new TaskList("process", "processes", processes, () => {
      this.threads.choice = "";
      onChange();
    });
    this.processes.list.hidden = processes.length < 2;
    this.threads.list.hidden = threads.length <= processes.length;
  }

  /** For each thread, whether the views show it. `null` stands for all. */
  get shownThreads() {
    if (!this.processes.choice && !this.threads.choice) return null;
    const { processes, threads } = this.profile;
    return threads.map((it) => this.processes.has(processes[it.process]) && this.threads.has(it));
  }

  /** @returns {Settings} */
  get settings() {
    return { process: this.processes.choice, thread: this.threads.choice };
  }

  /** @param {Settings} settings */
  restore({ process, thread }) {
    this.processes.restore(process);
    this.threads.restore(thread);
  }

  /**
   * @param {Float64Array} byThread
   * @param {boolean} isSetAside
   */
  show(byThread, isSetAside) {
    const { processes, threads } = this.profile;
    const byProcess = new Float64Array(processes.length);
    threads.forEach(({ process }, thread) => (byProcess[process] += byThread[thread]));
    this.processes.show(byProcess);
    const isOffered = processes.map((process) => this.processes.has(process));
    this.threads.show(byThread.map((value, at) => (isOffered[threads[at].process] ? value : 0)));
    this.processes.list.disabled = this.threads.list.disabled = isSetAside;
  }
}
