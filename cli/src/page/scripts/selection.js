// What a click or a search stands for in every column.

/**
 * @typedef {object} Focus
 * @property {(row: Row) => boolean} covers
 * @property {Set<string>} values
 * @property {string[]} remarks
 * @property {Set<number | undefined>} insts The CLIF instructions whose rules to show.
 * @property {number} [block]
 */

/** @type {Focus} */
const NO_FOCUS = {
  covers: () => false,
  values: new Set(),
  remarks: ["Click a value, an instruction, a live range or a block."],
  insts: new Set(),
};

/**
 * The CLIF instructions whose code holds that of `start`: those that have any, and else their users.
 *
 * @param {FunctionView} view
 * @param {Row[]} start
 */
function carriers(view, start) {
  const withCode = new Set(view.selected.map((row) => row.inst));
  const users = Map.groupBy(
    view.clif.flatMap((row) => (row.uses ?? []).map((value) => ({ value, row }))),
    (use) => use.value,
  );
  const [rows, found] = [new Set(start), /** @type {Row[]} */ ([])];
  for (const row of rows) {
    if (withCode.has(row.inst)) {
      found.push(row);
    } else {
      row.defs?.forEach((value) => users.get(value)?.forEach((use) => rows.add(use.row)));
    }
  }
  return found;
}

/**
 * @param {FunctionView} view
 * @param {string} name A CLIF value or a virtual register.
 * @returns {Focus}
 */
function focusOnValue(view, name) {
  const pairs = view.registers.filter((pair) => pair.includes(name));
  const values = new Set([name, ...pairs.flat()]);
  const mentions = (/** @type {Row} */ row) => valuesOf(row).some((value) => values.has(value));
  const defines = (/** @type {Row} */ row) => row.defs?.some((value) => values.has(value));
  const definition = view.selected.find(defines);
  const source = view.clif.find(defines);
  const ranges = view.chart.ranges.filter((range) => values.has(range.value));
  const places = new Set(ranges.reverse().map((range) => view.chart.places[range.place]));

  let remark = places.size ? `It lives in ${[...places].join(", ")}.` : "It needs no register.";
  let insts = new Set([source?.inst ?? definition?.inst]);
  /** @type {(row: Row) => boolean} */
  let covers = mentions;
  if (!definition) {
    const users = view.clif.filter((row) => row.uses?.includes(name));
    const hosts = carriers(view, users);
    remark = hosts.length ? "Its users fold it in or make it themselves." : "Nothing needs it.";
    insts = new Set(hosts.map((row) => row.inst));
    covers = (row) => mentions(row) || insts.has(row.inst);
  } else if (!source) {
    const hosts = new Set(view.selected.filter(mentions).map((row) => row.inst));
    const sources = new Set(
      view.clif.filter((row) => row.inst !== undefined && hosts.has(row.inst)),
    );
    covers = (row) => mentions(row) || sources.has(row);
  }
  const remarks = [[...values].join(" = "), remark];
  return { covers, values, remarks, insts, block: (definition ?? source)?.block };
}

/**
 * @param {FunctionView} view
 * @param {Row} row
 * @returns {Focus}
 */
function focusOnRow(view, row) {
  const { block, position, text } = row;
  const source = view.clif.find((own) => own.inst === row.inst);
  if (row.inst !== undefined && source) {
    const hosts = carriers(view, [source]);
    const insts = new Set([source, ...hosts].map((own) => own.inst));
    const remarks = [source.text];
    if (hosts[0] !== source) {
      remarks.push(hosts.length ? "It is part of its users' code." : "It needs no code.");
    }
    return { ...NO_FOCUS, covers: (own) => insts.has(own.inst), remarks, insts, block };
  } else if (row.kind === "label" && block !== undefined) {
    return focusOnBlock(view, block);
  } else if (valuesOf(row).length > 0) {
    return focusOnValue(view, valuesOf(row)[0]);
  }
  /** @param {Row} own */
  const covers = (own) => own === row || (position !== undefined && own.position === position);
  return { ...NO_FOCUS, covers, remarks: [text], block };
}

/**
 * @param {FunctionView} view
 * @param {number} block
 * @returns {Focus}
 */
function focusOnBlock(view, block) {
  const { source, successors } = view.blocks[block];
  const depth = view.loops.filter(({ first, last }) => first <= block && block <= last).length;
  const next = [...new Set(successors)].map((to) => `b${to}`).join(", ");
  const remarks = [
    source ? `b${block}, from ${source}` : `b${block}`,
    `Its loop depth is ${depth}. It ${next ? `goes to ${next}` : "leaves the function"}.`,
  ];
  return { ...NO_FOCUS, covers: (row) => row.block === block, remarks, block };
}

/**
 * @param {FunctionView} view
 * @param {string} query
 * @returns {Focus}
 */
function focusOnQuery(view, query) {
  const block = view.blocks.findIndex((own, index) => [`b${index}`, own.source].includes(query));
  const value = new Map(view.aliases).get(query) ?? query;
  if (query === "") {
    return NO_FOCUS;
  } else if ([...view.clif, ...view.selected].some((row) => row.defs?.includes(value))) {
    return focusOnValue(view, value);
  } else if (block >= 0) {
    return focusOnBlock(view, block);
  }
  /** @param {Row} row */
  const covers = (row) => `${row.text} ${row.note ?? ""}`.includes(query);
  const count = COLUMNS.flatMap((name) => view[name].filter(covers)).length;
  return { ...NO_FOCUS, covers, remarks: [`${count} rows hold “${query}”.`] };
}
