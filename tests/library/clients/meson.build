# Naming the simulator by its path gives the clients its soname and no run path, so that
# LD_LIBRARY_PATH alone picks the driver. Lazy binding lets them start on a driver that lacks a call.
# Without -Wl, Meson would take the path for an input that nothing builds.
sim_by_path = '-Wl,' + sim.full_path()
on_driver = {
  'link_args': ['-Wl,-z,lazy', '-Wl,--no-as-needed', sim_by_path],
  'link_depends': sim,
  'dependencies': [cuda_h, threads, libdl],
}

support_sources = files('support/arrival.c', 'support/behind.c', 'support/bytes.c',
  'support/check.c',
  'support/driver.c', 'support/gpu.c', 'support/hidden.c', 'support/holes.c', 'support/marked.c',
  'support/memory.c', 'support/plugin.c', 'support/ptx.c')
support = static_library('support', support_sources, dependencies: cuda_h)
client_includes = include_directories('.')
scenario_main = files('support/scenario.c')

variables = shared_library('variables', 'guests/variables.c', dependencies: libdl)

client_programs = [
  executable('demo', 'demo.c', link_with: support, kwargs: on_driver),
  executable('scenarios', scenario_main,
    'scenarios/blocking.c', 'scenarios/bounds.c', 'scenarios/capacity.c', 'scenarios/capture.c',
    'scenarios/compacted.c', 'scenarios/compaction_races.c', 'scenarios/contexts.c',
    'scenarios/crowds.c', 'scenarios/cudnn.c', 'scenarios/device_order.c',
    'scenarios/differential.c', 'scenarios/exposures.c', 'scenarios/fit.c', 'scenarios/gaps.c',
    'scenarios/habits.c', 'scenarios/handle_reuse.c', 'scenarios/holes_for_others.c',
    'scenarios/host_order.c', 'scenarios/kinds.c', 'scenarios/launches.c', 'scenarios/life_cycle.c',
    'scenarios/managed_reuse.c', 'scenarios/metadata.c', 'scenarios/missed_ends.c',
    'scenarios/nccl.c', 'scenarios/neighbours.c', 'scenarios/onlookers.c', 'scenarios/owed.c',
    'scenarios/pinned_addresses.c', 'scenarios/pinning.c', 'scenarios/pressure.c',
    'scenarios/quiet.c', 'scenarios/settling.c', 'scenarios/sharing.c',
    'scenarios/simulated_addresses.c', 'scenarios/simulator.c', 'scenarios/staging.c',
    'scenarios/staging_upkeep.c', 'scenarios/stored_pointers.c', 'scenarios/streams.c',
    'scenarios/textures.c', 'scenarios/timed.c', 'scenarios/unhooked.c', 'scenarios/unsplit.c',
    'scenarios/upkeep.c', 'scenarios/waits.c',
    link_with: support, kwargs: on_driver),
  executable('loader', scenario_main, 'guests/bindings.c', 'guests/loader.c', 'guests/opened.c',
    link_with: support, dependencies: [cuda_h, libdl]),
  executable('variables-user', 'guests/variables_user.c', link_with: [support, variables],
    dependencies: libdl),
  shared_module('variables_symbolic', 'guests/variables.c', link_args: '-Wl,-Bsymbolic',
    dependencies: libdl),
  shared_module('weak', 'guests/weak.c'),
  shared_module('deep', 'guests/deep.c', kwargs: on_driver),
  shared_module('deep_bare', 'guests/deep.c',
    kwargs: on_driver + {'link_args': on_driver['link_args'] + '-nostartfiles'}),
  shared_module('deep_init', 'guests/deep.c',
    kwargs: on_driver + {'link_args': on_driver['link_args'] + '-Wl,-init,deep_initialise'}),
  shared_module('own_dlopen_user', 'guests/own_dlopen.c', c_args: '-DUSER', build_rpath: '$ORIGIN',
    link_with: shared_library('own_dlopen', 'guests/own_dlopen.c')),
  shared_module('linker_user', 'guests/linker_user.c', dependencies: libdl),
  shared_module('linker_user_bare', 'guests/linker_user.c', dependencies: libdl,
    link_args: ['-nostartfiles', '-Wl,-z,now']),
  shared_module('unresolved', 'guests/unresolved.c'),
  shared_module('waiting_constructor', 'guests/waiting_constructor.c', kwargs: on_driver),
  executable('profiled-variables-user', 'guests/variables_user.c', c_args: '-DPROFILED',
    link_with: [support, variables], dependencies: libdl, export_dynamic: true),
  shared_module('accountant', 'guests/accountant.c', dependencies: [cuda_h, libdl]),
  shared_module('sneaky_accountant', 'guests/accountant.c', c_args: '-DSNEAKY',
    dependencies: [cuda_h, libdl]),
  shared_module('sneaky_wrapper', 'guests/private_wrapper.c', c_args: '-DSNEAKY',
    dependencies: [cuda_h, libdl]),
  shared_module('plugin', 'guests/plugin.c', kwargs: on_driver),
  shared_module('nvcuvid', 'guests/plugin.c',
    kwargs: on_driver + {'link_args': on_driver['link_args'] + '-nostartfiles'}),
  shared_module('launcher', 'guests/launcher.c', kwargs: on_driver),
  shared_module('opener', 'guests/opener.c', dependencies: libdl, build_rpath: '$ORIGIN'),
  shared_module('own_dlsym', 'guests/own_dlsym.c', dependencies: libdl),
  # Meson puts this folder on the library path, where the plain name would hide the real cuDNN.
  shared_module('cudnn_graph', 'guests/cudnn_graph.c', name_prefix: 'mock-lib', name_suffix: 'so.9',
    kwargs: on_driver),
  shared_module('nccl', 'guests/nccl.c', name_prefix: 'mock-lib', kwargs: on_driver),
  shared_module('slow_free', 'guests/slow_free.c', dependencies: [cuda_h, libdl]),
  shared_module('slow_submit', 'guests/slow_submit.c', dependencies: [cuda_h, libdl]),
  shared_module('private_wrapper', 'guests/private_wrapper.c', dependencies: [cuda_h, libdl]),
  shared_module('meminfo', 'guests/meminfo.c'),
  shared_module('stub', 'guests/stub.c', dependencies: libdl),
  shared_module('wrapper', 'guests/wrapper.c', dependencies: libdl),
  shared_module('interposer', 'guests/interposer.c', dependencies: [cuda_h, libdl]),
  shared_module('allocator', 'guests/allocator.c', dependencies: libdl),
]
foreach name, source : {'useless': 'useless', 'thin': 'thin', 'newer': 'thin'}
  client_programs += shared_module(name + '-driver', 'guests/' + source + '_driver.c',
    name_prefix: 'mock-', c_args: name == 'newer' ? '-DNEWER' : [],
    include_directories: shim_includes, link_args: ['-Wl,-soname,libcuda.so.1', '-Wl,-Bsymbolic'],
    dependencies: libdl)
endforeach
foreach transport : ['ucm', 'ucp', 'uct', 'ucs', 'ibverbs', 'gdrapi', 'nvoptix']
  client_programs += shared_module(transport, 'guests/plugin.c', name_prefix: 'mock-lib',
    kwargs: on_driver)
endforeach
if (get_option('b_sanitize') == 'none' and
    cc.links('int main(void) { return 0; }', args: '-fsanitize=address', name: 'AddressSanitizer'))
  client_programs += executable('demo-asan', 'demo.c', support_sources,
    c_args: '-fsanitize=address', link_args: ['-fsanitize=address', sim_by_path],
    link_depends: sim, dependencies: [cuda_h, threads, libdl])
endif
if cc.has_header('nvtx3/nvToolsExt.h', dependencies: cuda_h)
  client_programs += [
    executable('nvtx-client', scenario_main, 'guests/nvtx_client.c', link_with: support,
      kwargs: on_driver),
    shared_module('nvtx_plugin', 'guests/nvtx_plugin.c', dependencies: [cuda_h, libdl]),
    shared_module('nvtx_profiler', 'guests/nvtx_profiler.c', dependencies: cuda_h),
  ]
endif
