// Puts the page together, for the view that the address names.

const MOST_WARNINGS = 10;

function distinct(processes, key) {
  return [...new Set(processes.map(process => process[key]).filter(Boolean))];
}

function factsOf(view) {
  const few = (key, noun) => {
    const values = distinct(view.processes, key);
    return values.length > 1 ? countText(values.length, noun) : values[0];
  };
  return [
    view.isJob ? countText(report.process_count, "process") : view.file,
    (report.process_count > 1 || view.rank !== "0") && view.rank && `rank ${view.rank}`,
    view.pid && `pid ${view.pid}`,
    few("host", "host"),
    few("gpu", "GPU model"),
    view.isLog && (view.isSnapshot ? "PyTorch snapshot" : "RMM log"),
    timeText(view.duration_ns),
    !view.isJob && view.settings,
  ].filter(Boolean).join(" · ");
}

function chooser(view) {
  const change = event => { location.hash = event.target.value; };
  const made = element("select", {"aria-label": "Process", change},
    element("option", {value: "all"}, "All processes"),
    report.processes.map((process, index) => element("option", {value: index}, process.name)));
  made.value = view.isJob ? "all" : report.processes.indexOf(view.processes[0]);
  return made;
}

function header(view) {
  const commands = distinct(view.processes, "command");
  const title = commands.length === 1 ? commands[0] : view.name || "All processes";
  document.title = `${title} · cupool report`;
  return element("header", {},
    element("div", {}, element("div", {class: "brand"}, "cupool report"),
      element("h1", {}, title), note(factsOf(view))),
    report.process_count > 1 && chooser(view));
}

function tile(label, figure, detail, isBad) {
  return element("div", {class: "tile"}, element("span", {class: "faint"}, label),
    element("b", {class: isBad ? "bad" : ""}, figure), element("span", {class: "faint"}, detail));
}

function endTile(view) {
  const {program, unknown, ...others} = view.never_freed;
  const kept = total(Object.values(others).filter(Boolean), held => held.live_bytes);
  const of = (label, held, isBad) => tile(label, sizeText(held.live_bytes),
    `in ${countText(held.live_blocks, "block")}`, isBad);
  if (!view.hasExited) {
    return view.live_at_cut.live_blocks ? of("Live at the end", view.live_at_cut)
      : tile("Live at the end", "none");
  }
  if (program) return of("Leaks", program, true);
  if (unknown) return of("Never freed", unknown);
  return tile("Leaks", "none", kept > 0 && `${sizeText(kept)} kept on purpose`);
}

function tiles(view) {
  const waits = total(Object.values(view.waits), Number);
  const ratio = view.peak_reserved_bytes / view.peak_live_bytes;
  return element("div", {class: "tiles"},
    tile("Peak live", sizeText(view.peak_live_bytes), `at ${timeText(view.peak_time_ns)}`),
    tile(view.isSnapshot ? "cupool would reserve" : "Peak reserved",
      sizeText(view.peak_reserved_bytes),
      view.peak_live_bytes && `${ratio.toFixed(2)} × peak live`),
    view.pytorch_peak_reserved_bytes > 0 &&
      tile("PyTorch reserved", sizeText(view.pytorch_peak_reserved_bytes), "at its own peak"),
    tile("Allocations", numberText(view.allocs),
      `${numberText(view.driver_allocs)} from the driver`),
    !view.isLog && tile("Frees that waited", numberText(waits),
      waits && `for ${timeText(total(Object.values(view.wait_ns), Number))}`),
    view.failed_allocs > 0 &&
      tile("Failed allocations", numberText(view.failed_allocs), "not in the peaks", true),
    view.sleeps > 0 && tile("Sleeps", numberText(view.sleeps),
      `up to ${sizeText(view.peak_sleeping_bytes)}; waking took ${timeText(view.wake_ns)}`),
    view.peak_spilled_bytes > 0 &&
      tile("Spilled", sizeText(view.peak_spilled_bytes), "to the host, at the most", true),
    endTile(view));
}

function warningsSection(view) {
  const warnings = view.processes.flatMap(process =>
    (process.warnings || []).map(words => view.isJob ? `${process.name}: ${words}` : words));
  const more = warnings.length - MOST_WARNINGS;
  return warnings.length > 0 && section("warnings", "Warnings", [],
    warnings.slice(0, MOST_WARNINGS).map(words => element("p", {}, words)),
    more > 0 && note(`And ${more} more.`));
}

function sitesHint(view) {
  const lacking = view.processes.some(each =>
    each.allocs && !each.has_sites && each.format === "cupool");
  return lacking && element("p", {}, "Blocks are grouped by size. To see the lines that " +
    "allocated them, record the trace with ", element("code", {}, "CUPOOL_SITES=1"), ".");
}

function holdersSection(view, moment, when, switches, remark) {
  const title = `Who held the memory ${when}`;
  if (!moment.live_bytes) return section("holders", title, switches, note("Nothing was live."));
  const flame = new Flame(moment);
  const search = element("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": "Find in the flame graph",
    input: () => flame.seek(search.value),
  });
  return section("holders", title, [...switches, search],
    flame.boxes, flame.pointed, remark, sitesHint(view));
}

// The sections that follow the choice of a moment. `onNamed` is told when a button makes it.
function momentSections(view, choices, onNamed) {
  const named = view.last_failure ? {last_failure: "last failure", peak: "peak"} : {peak: "peak"};
  const made = element("div", {style: "display: contents"});
  const fill = (moment, when, key) => {
    const switches = Object.entries(named).map(([other, name]) =>
      element("button", {"aria-pressed": other === key, click: () => press(other)},
        `At the ${name}`));
    refill(made,
      holdersSection(view, moment, when, key && switches.length === 1 ? [] : switches,
        !key && historyNote(view, choices)),
      moment.live_blocks > 0 &&
        section("largest", `Largest holders ${when}`, [], holdersTable(moment)),
      key && slabsSection(view, moment, when));
  };
  const showNamed = key =>
    fill(view[key], view.isJob ? `at each process's ${named[key]}` : `at the ${named[key]}`, key);
  function press(key) {
    showNamed(key);
    onNamed();
    const next = made.querySelector("[aria-pressed=true], input");
    if (next) next.focus({preventScroll: true});
  }
  const show = index => {
    if (index === null) showNamed(Object.keys(named)[0]);
    else fill(chosenMoment(view, choices, index), `at ${timeText(choices[index].time)}`, null);
  };
  show(null);
  return {made, show};
}

function render() {
  const view = viewAt(location.hash);
  const choices = choicesOf(view);
  const moments = momentSections(view, choices, () => timeline.mark(null));
  const timeline = new Timeline(view, choices, moments.show);
  refill(document.querySelector("main"),
    header(view),
    tiles(view),
    view.failed_allocs > 0 && failuresSection(view),
    warningsSection(view),
    view.growth.length > 0 && growthSection(view),
    view.isJob && processesSection(view),
    timeline.made,
    moments.made,
    view.hasExited && neverFreedSections(view),
    view.live_at_cut && cutSection(view),
    scopesSection(view, (begin, end) => timeline.show(begin, end)),
    sitesSection(view),
    view.time && timeSection(view.time),
    element("div", {class: "pair"}, sizesSection(view), waitsSection(view)));
  timeline.draw();
}

document.getElementById("version").textContent = report.version;
addEventListener("hashchange", () => {
  render();
  scrollTo(0, 0);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
render();
