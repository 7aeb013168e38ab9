// Unpacks what `output/embed.rs` puts in a file.

/**
 * @param {string} encoded JSON, gzipped, in base64.
 * @returns {Promise<unknown>}
 */
export function decodeData(encoded) {
  const binary = atob(encoded);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(text).json();
}

/** Every distinct stack, outermost frame first, in one array. */
export class StackList {
  /**
   * @param {number[]} packed For each stack, in order: how many frames it shares with the one
   *   before, how many follow, and those frames.
   */
  constructor(packed) {
    const starts = [0];
    for (let at = 0; at < packed.length; at += 2 + packed[at + 1]) {
      starts.push(starts[starts.length - 1] + packed[at] + packed[at + 1]);
    }
    this.count = starts.length - 1;
    /** Stack `n` is `frames[starts[n]]` up to `frames[starts[n + 1]]`. */
    this.starts = Uint32Array.from(starts);
    this.frames = new Uint32Array(starts[this.count]);
    for (let stack = 0, at = 0; stack < this.count; stack++) {
      const [shared, start, end] = [packed[at], starts[stack], starts[stack + 1]];
      if (shared) this.frames.copyWithin(start, starts[stack - 1], starts[stack - 1] + shared);
      at += 2;
      for (let to = start + shared; to < end; to++) this.frames[to] = packed[at++];
    }
  }

  /**
   * 1 for each stack that has a marked frame.
   * @param {Uint8Array} isMarked By frame.
   */
  holding(isMarked) {
    const { count, starts, frames } = this;
    const holds = new Uint8Array(count);
    for (let stack = 0; stack < count; stack++) {
      const end = starts[stack + 1];
      let at = starts[stack];
      while (at < end && !isMarked[frames[at]]) at++;
      holds[stack] = Number(at < end);
    }
    return holds;
  }
}
