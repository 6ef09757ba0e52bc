// Arranges the entries of a record by the programs that made them.

/**
 * @typedef {object} Program
 * @property {RecordEntry} started
 * @property {RecordEntry} [ended]
 * @property {RecordEntry[]} deeds What else it did, such as changing a file.
 * @property {number} depth
 * @property {Program[]} children
 */

/** Each program comes before those that it started. @param {RecordEntry[]} entries */
export function processTree(entries) {
  /** @type {Map<number | undefined, Program>} */
  const programs = new Map();
  /** @type {Program[]} */
  const roots = [];
  /** @type {RecordEntry[]} What is of no known program. */
  const others = [];
  for (const entry of entries) {
    const own = programs.get(entry.program);
    if (entry.kind === "started") {
      const parent = programs.get(entry.parent);
      const program = {
        started: entry,
        deeds: [],
        depth: parent ? parent.depth + 1 : 0,
        children: [],
      };
      programs.set(entry.program, program);
      (parent?.children ?? roots).push(program);
    } else if (own && entry.kind === "ended") own.ended = entry;
    else (own?.deeds ?? others).push(entry);
  }

  /** @type {Program[]} */
  const ordered = [];
  for (let next, waiting = roots.reverse(); (next = waiting.pop());) {
    ordered.push(next);
    waiting.push(...next.children.toReversed());
  }
  return { programs: ordered, others };
}
