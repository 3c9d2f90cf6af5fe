// The sections that are lists: processes, failures, holders, sizes, waits and time.

const HOLDERS_LISTED = 10;
const FRAMES_LISTED = 3;
const FAILURES_LISTED = 100;

// A column is its heading, its class, and what it shows of an item.
function table(items, ...given) {
  const columns = given.filter(Boolean);
  const head = columns.map(([heading, style]) => element("th", {class: style}, heading));
  const rows = items.map(item => element("tr", {}, columns.map(([heading, style, show]) =>
    element("td", {class: style, "data-heading": heading}, show(item)))));
  return element("div", {class: "scroll"}, element("table", {},
    element("thead", {}, element("tr", {}, head)), element("tbody", {}, rows)));
}

// Shows the first few, and the rest on request. `unlisted` more did not fit in the page.
function longTable(items, unlisted, ...columns) {
  const holder = element("div", {class: "long"});
  const show = count => refill(holder, table(items.slice(0, count), ...columns),
    count < items.length
      ? element("button", {class: "link", click: showAll}, `Show ${items.length - count} more`)
      : unlisted > 0 && note(`At least ${numberText(unlisted)} more did not fit in the page.`));
  function showAll() {
    show(items.length);
    holder.firstChild.tabIndex = -1;
    holder.firstChild.focus({preventScroll: true});
  }
  show(HOLDERS_LISTED);
  return holder;
}

// Later amounts lie over earlier ones.
function bar(whole, amounts) {
  return element("div", {class: "bar"}, Object.entries(amounts).map(([style, amount]) =>
    amount > 0 && element("i", {class: style, style: `width: ${100 * amount / whole}%`})));
}

// The first of the places leads; the others, and the memory and scopes, follow it.
function originLines(places, wrapper, memory, scopes) {
  const lines = [
    wrapper && `through ${wrapper}`,
    places.slice(1).map(place => `from ${place}`).join(", "),
    memory + (scopes.length ? `, scope ${scopes.join(" > ")}` : ""),
  ];
  const [first, ...rest] = [places[0], ...lines].filter(Boolean);
  return [element("div", {}, first), element("div", {class: "faint"}, rest.join(" · "))];
}

function memoryText({kind, device}) {
  return `${kind} memory${device === null ? "" : ` on GPU ${device}`}`;
}

function holderOrigin({path}) {
  const named = (...types) => path.filter(step => types.includes(step.type)).map(step => step.name);
  const places = named("code", "size").reverse().slice(0, FRAMES_LISTED);
  return originLines(places, named("wrapper")[0], path[0].name, named("scope"));
}

function holdersTable(moment) {
  const listed = moment.holders.slice(0, HOLDERS_LISTED);
  const blocks = moment.live_blocks - total(listed, holder => holder.blocks);
  const bytes = moment.live_bytes - total(listed, holder => holder.bytes);
  return [
    table(listed,
      ["Bytes", "number", holder => sizeText(holder.bytes)],
      ["", "share", holder => bar(moment.live_bytes, {live: holder.bytes})],
      ["Blocks", "number", holder => numberText(holder.blocks)],
      ["Holder", "words", holderOrigin]),
    blocks > 0 && note(`And ${sizeText(bytes)} in ${countText(blocks, "more block")}.`),
  ];
}

function endingText(process) {
  if (!process.never_freed) return process.format === "cupool" ? "cut" : "unknown";
  const {program, unknown} = process.never_freed;
  if (program) return sizeText(program.live_bytes);
  return unknown ? "no sites" : "none";
}

function processesSection(view) {
  const most = largest(view.processes, process => process.peak_reserved_bytes);
  const link = process => element("a", {href: `#${view.processes.indexOf(process)}`}, process.name);
  const keys = [colourKey("live", "Peak live"), colourKey("reserved", "Peak reserved")];
  return section("processes", "Processes", keys,
    table(view.processes,
      ["Process", "name", link],
      ["", "wide", process =>
        bar(most, {reserved: process.peak_reserved_bytes, live: process.peak_live_bytes})],
      ["Peak live", "number", process => sizeText(process.peak_live_bytes)],
      ["Peak reserved", "number", process => sizeText(process.peak_reserved_bytes)],
      ["Allocations", "number", process => numberText(process.allocs)],
      ["Failures", "number", failedCell],
      ["Leaks", "number", endingText],
      ["Started", "number", process => process.start_ns ? `+${timeText(process.start_ns)}` : "0"],
      ["Host", "number", process => process.host]),
    view.processes.length < report.process_count &&
      note(`The page has room for ${numberText(view.processes.length)} of the ` +
        `${numberText(report.process_count)}: those that failed, then the highest peaks. The ` +
        "chart and the counts are of all; holders, slabs and leaks are of these."));
}

function failuresSection(view) {
  const listed = view.failures.slice(-FAILURES_LISTED).reverse();
  const causes = [...new Set(listed.map(failure => failure.cause))];
  return section("failures", `Out of memory ${countText(view.failed_allocs, "time")}`, [],
    table(listed,
      ["At", "number", failure => timeText(failure.time_ns)],
      view.isJob && ["Process", "name", failure => failure.process],
      ["Wanted", "number", failure => element("b", {}, sizeText(failure.bytes))],
      ["By", "words", failure =>
        originLines(failure.stack, failure.wrapper, memoryText(failure), failure.scopes)],
      ["Live there", "number", failure => sizeText(failure.live_bytes)],
      ["Reserved", "number", failure => sizeText(failure.reserved_bytes)],
      ["Of", "number", ({device_bytes}) => device_bytes ? sizeText(device_bytes) : "unknown"],
      ["Cause", "number", failure => element("code", {}, failure.cause)]),
    causes.map(cause =>
      element("p", {}, element("code", {}, cause), ": ", report.advice.failures[cause])),
    listed.length < view.failed_allocs &&
      note(`${listed.length} of them are listed, the latest first.`));
}

function sizesSection(view) {
  const most = key => largest(view.sizes, size => size[key]);
  return section("sizes", "Sizes", [], !view.sizes.length ? note("Nothing was allocated.") :
    table(view.sizes,
      ["Up to", "number", size => shortSizeText(size.up_to_bytes)],
      ["Allocations", "number", size => numberText(size.allocs)],
      ["", "wide", size => bar(most("allocs"), {live: size.allocs})],
      ["Bytes in all", "number", size => sizeText(size.bytes)],
      ["", "share", size => bar(most("bytes"), {live: size.bytes})]));
}

function waitsSection(view) {
  const reasons = Object.keys(view.waits)
    .sort((one, other) => view.wait_ns[other] - view.wait_ns[one]);
  const spared = view.isLog
    ? `${view.isSnapshot ? "A snapshot" : "An RMM log"} does not record waits.`
    : `${reasons.length ? "Besides these," : "No free waited."} ` +
      `${countText(view.fences, "free")} fenced and ${numberText(view.quiet_frees)} had nothing ` +
      "to wait for.";
  return section("waits", "Frees that waited for the GPU", [],
    reasons.length > 0 && table(reasons,
      ["Frees", "number", reason => numberText(view.waits[reason])],
      ["Time", "number", reason => timeText(view.wait_ns[reason])],
      ["Reason, and what to change", "words", reason =>
        [element("code", {}, reason), note(report.advice.waits[reason])]]),
    note(spared));
}

function timeSection({elapsed_ns, calls, advice}) {
  const rows = Object.values(calls).sort((one, other) => other.ns - one.ns);
  return section("time", "Time in calls", [],
    element("p", {}, advice),
    table(rows,
      ["Spent in", "name", row => row.title],
      ["", "wide", row => bar(Math.max(elapsed_ns, rows[0].ns), {live: row.ns})],
      ["Time", "number", row => timeText(row.ns)],
      ["Share", "number", row => shareText(row.ns, elapsed_ns)],
      ["Calls", "number", row => numberText(row.count)],
      rows.some(row => row.bytes) &&
        ["Copied", "number", row => row.bytes ? sizeText(row.bytes) : ""]),
    note(`Shares are of ${timeText(elapsed_ns)} since the first CUDA call. The times of threads, ` +
      "and of processes, are added up."));
}
