// The data, and the two things to look at: one process, or all of them in the same shape.

const report = JSON.parse(document.getElementById("data").textContent);
const steps = report.names.map(([type, name]) => ({type, name}));
const SUMMED =
  ["live_bytes", "live_blocks", "slabs", "empty_slabs", "slab_bytes", "slab_live_bytes"];

// One moment of each process, added up; or null if none has such a moment.
function momentOf(processes, key) {
  const having = processes.filter(process => process[key]);
  if (!having.length) return null;

  const holders = new Map();
  for (const [bytes, blocks, ...path] of having.flatMap(process => process[key].holders)) {
    const identity = path.join();
    if (!holders.has(identity)) {
      holders.set(identity, {bytes: 0, blocks: 0, path: path.map(step => steps[step])});
    }
    holders.get(identity).bytes += bytes;
    holders.get(identity).blocks += blocks;
  }
  const moment = {
    holders: [...holders.values()].sort((one, other) => other.bytes - one.bytes),
    maps: having.flatMap(process =>
      (process[key].maps || []).map(map => ({...map, process: process.name}))),
    time_ns: having[0][key].time_ns,
  };
  for (const name of SUMMED) moment[name] = total(having, process => process[key][name] || 0);
  return moment;
}

function viewOf(figures, processes) {
  return {
    start_ns: 0,
    ...figures,
    processes,
    isJob: figures === report,
    isLog: processes.every(process => process.format === "rmm"),
    peak: momentOf(processes, "peak"),
    last_failure: momentOf(processes, "last_failure"),
    leaks: momentOf(processes, "leaks"),
    live_at_cut: momentOf(processes, "live_at_cut"),
    failures: processes
      .flatMap(process => process.failures.map(failure => ({...failure, process: process.name})))
      .sort((one, other) => one.time_ns - other.time_ns),
  };
}

// The address names a process by its place, as in report.html#3.
function viewAt(hash) {
  const index = report.process_count === 1 ? 0 : parseInt(hash.slice(1), 10);
  const process = report.processes[index];
  return process ? viewOf(process, [process]) : viewOf(report, report.processes);
}
