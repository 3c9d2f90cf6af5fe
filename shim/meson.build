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

subdir('diagnostics')
subdir('observe')

# What needs no driver, and so serves the command and the unit tests too.
part_sources = observe_sources + files(
  'base/lock.c', 'base/pointer_scan.c', 'base/ranges.c', 'base/thread.c',
  'linker/elf.c', 'linker/objects.c',
  'driver/array_size.c',
  'state/table.c',
  'copy/crew.c', 'copy/pace.c', 'copy/relay.c',
  'waits/decision.c',
  'pool/backing.c', 'pool/budget.c', 'pool/heap.c', 'pool/holes.c',
  'pool/parked_queues.c', 'pool/placement.c', 'pool/policy.c',
  'pool/pool.c', 'pool/slabs.c', 'pool/stream_cache.c',
)
shim_sources = diagnostics_sources + files(
  'linker/linker.c', 'linker/scope.c',
  'driver/bypass.c', 'driver/coverage.c', 'driver/driver.c', 'driver/quirks.c',
  'state/context.c', 'state/state.c',
  'sync/discovery.c', 'sync/fence.c', 'sync/hold.c', 'sync/quiet.c', 'sync/submissions.c',
  'sync/turnstile.c', 'sync/wait.c', 'sync/working.c',
  'streams/block_users.c', 'streams/event.c', 'streams/stream.c', 'streams/stream_events.c',
  'movable/answers.c', 'movable/calls.c', 'movable/registry.c', 'movable/transfer.c',
  'compact/addresses.c', 'compact/compacted.c', 'compact/former.c', 'compact/mapped_slab.c',
  'compact/move.c', 'compact/permission.c', 'compact/pieces.c', 'compact/spacers.c',
  'copy/ends.c', 'copy/pin.c', 'copy/pump.c', 'copy/staging.c',
  'cache/compaction.c', 'cache/decay.c', 'cache/driver_pool.c', 'cache/handles.c',
  'cache/ipc.c', 'cache/kept_range.c', 'cache/spill.c',
  'cache/managed_headroom.c', 'cache/neighbour_wait.c',
  'cache/neighbours.c', 'cache/out_of_memory.c', 'cache/slab_source.c',
  'waits/fence_cost.c', 'waits/kernel_parameters.c', 'waits/order.c', 'waits/visible_memory.c',
  'waits/kernel_names.c', 'waits/visible_work.c',
  'debug/audit.c', 'debug/fill.c', 'debug/guard.c',
  'memory/adoption.c', 'memory/alloc.c', 'memory/bounds.c', 'memory/classify.c',
  'memory/device_info.c', 'memory/free.c', 'memory/from_driver.c', 'memory/from_pool.c',
  'memory/managed.c', 'memory/mappings.c', 'memory/nested_free.c', 'memory/pointer_queries.c',
  'memory/range_reuse.c', 'memory/record_end.c', 'memory/request.c', 'memory/stream_alloc.c',
  'memory/trim.c', 'memory/whole_free.c',
  'sleep/give_way.c', 'sleep/report.c', 'sleep/sleep.c', 'sleep/sleeper.c', 'sleep/store.c',
  'sleep/wake.c',
  'lifecycle/capture.c', 'lifecycle/contexts.c', 'lifecycle/exit.c', 'lifecycle/start.c',
  'hooks/api.c', 'hooks/api_blocks.c', 'hooks/api_frameworks.c', 'hooks/api_journal.c',
  'hooks/api_statistics.c', 'hooks/api_table.c', 'hooks/bindings.c', 'hooks/contexts.c',
  'hooks/copies.c', 'hooks/entries.c', 'hooks/load.S', 'hooks/load.c', 'hooks/lookup.S',
  'hooks/timed.c', 'hooks/unknown_versions.c', 'hooks/watched.c',
  'hooks/lookup.c', 'hooks/managed.c', 'hooks/memory.c', 'hooks/nvtx.c', 'hooks/queries.c',
  'hooks/api_sleep.c', 'hooks/waking.c', 'hooks/work.c',
)

shim_preamble = ['-include', meson.current_source_dir() / 'driver/glibc.h']
shim_settings = {
  'include_directories': shim_includes,
  'dependencies': cuda_h,
  'gnu_symbol_visibility': 'hidden',
}
library_settings = shim_settings + {
  'link_args': (whole_program ? ['-flto', '-flto-partition=one'] : []) + [
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    # Its thread and its exit handlers must outlive a dlclose().
    '-Wl,-z,nodelete',
    # Before glibc 2.34 the functions in driver/glibc.h live in these two.
    '-Wl,--push-state,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--pop-state',
  ],
  'link_depends': files('exports.map'),
  # The file is named by its soname alone, so a running job's LD_PRELOAD survives an upgrade.
  'soversion': '0',
}

shim_parts = static_library('parts', part_sources, c_args: shim_arguments + shim_preamble,
  pic: true, kwargs: shim_settings)
libcupool = shared_library('cupool', shim_sources, c_args: shim_arguments + shim_preamble,
  link_whole: shim_parts, install: true, kwargs: library_settings + native_place)
