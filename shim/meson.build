shim_includes = include_directories('.', '../include')
shim_arguments = [
  '-Wconversion', '-Wshadow', '-Wmissing-prototypes',
  '-DCUPOOL_VERSION="@0@"'.format(meson.project_version()),
  # The table of calls names deprecated ones too.
  '-DCUDA_ENABLE_DEPRECATED',
]

# An allocation crosses a dozen small files. As one unit, it keeps the directives in driver/glibc.h.
whole_program = cc.get_id() == 'gcc' and cc.links('int main(void) { return 0; }', args: '-flto')
shim_arguments += whole_program ? ['-flto'] : []
# Loading two counters as a vector stalls behind the separate stores to them.
shim_arguments += '-fno-tree-vectorize'

# What needs no driver, and so can be unit-tested.
shim_parts = static_library('parts',
  'core/arrays.c', 'core/lock.c', 'core/periods.c', 'core/ranges.c', 'core/sieve.c', 'core/table.c',
  'observe/counters.c', 'observe/filename.c', 'observe/host.c', 'observe/identity.c',
  'observe/json.c', 'observe/output.c',
  'observe/log.c', 'observe/options.c', 'observe/values.c',
  'observe/recorder.c', 'observe/trace_file.c',
  'pool/heap.c', 'pool/lanes.c', 'pool/pool.c', 'pool/stash.c',
  c_args: shim_arguments,
  include_directories: shim_includes,
  dependencies: cuda_h,
  gnu_symbol_visibility: 'hidden',
  pic: true)

libcupool = shared_library('cupool',
  'core/adoption.c', 'core/alloc.c', 'core/answers.c', 'core/capture.c', 'core/classify.c',
  'core/context.c', 'core/crowd.c', 'core/cudnn.c', 'core/current.c', 'core/decay.c',
  'core/device.c', 'core/exposure.c', 'core/fence.c', 'core/fill.c', 'core/free.c', 'core/gate.c',
  'core/ipc.c', 'core/kernels.c', 'core/lifetime.c', 'core/managed.c', 'core/mappings.c',
  'core/neighbours.c', 'core/order.c', 'core/ordered.c', 'core/own_stream.c', 'core/point.c', 'core/pressure.c',
  'core/process.c', 'core/retired.c', 'core/routes.c', 'core/statistics.c', 'core/store.c',
  'core/stream_points.c', 'core/streams.c',
  'core/survey.c', 'core/ties.c', 'core/token.c', 'core/trim.c', 'core/visible.c',
  'core/warm.c', 'core/watch.c',
  'core/audit.c', 'core/guard.c', 'core/ledger.c', 'core/misuse.c', 'core/report.c', 'core/sites.c',
  'core/build_id.c', 'core/exit.c', 'core/stacks.c', 'core/tracing.c',
  'core/background.c', 'core/publish.c',
  'driver/driver.c', 'driver/linker.c',
  'hooks/api.c', 'hooks/api_blocks.c', 'hooks/api_frameworks.c', 'hooks/api_statistics.c',
  'hooks/api_table.c', 'hooks/contexts.c', 'hooks/dlsym.S', 'hooks/entries.c', 'hooks/lookup.c', 'hooks/memory.c',
  'hooks/queries.c', 'hooks/watched.c', 'hooks/work.c',
  c_args: shim_arguments + ['-include', meson.current_source_dir() / 'driver/glibc.h'],
  include_directories: shim_includes,
  dependencies: cuda_h,
  link_whole: shim_parts,
  link_args: (whole_program ? ['-flto', '-flto-partition=one'] : []) + [
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    # Its thread and its exit handlers must outlive a dlclose().
    '-Wl,-z,nodelete',
    # Before glibc 2.34 the functions in driver/glibc.h live in these two.
    '-Wl,--push-state,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--pop-state',
  ],
  link_depends: 'exports.map',
  gnu_symbol_visibility: 'hidden',
  # The file is named by its soname alone, so a running job's LD_PRELOAD survives an upgrade.
  soversion: '0',
  install: true)
