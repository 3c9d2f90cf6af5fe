sim_core = static_library('simcore',
  'addresses.c', 'base.c', 'capture.c', 'context.c', 'copy.c', 'device.c', 'entry.c',
  'event.c', 'handle.c', 'hollow.c', 'interop.c',
  'ipc.c', 'kernels.c', 'ledger.c', 'managed.c', 'mapping.c', 'memory.c',
  'module.c', 'pointer.c', 'pool.c', 'ranges.c', 'space.c', 'store.c', 'stream.c', 'texture.c',
  'work.c',
  dependencies: cuda_h, gnu_symbol_visibility: 'hidden', pic: true)

# The older drivers are the same code, each in a folder of its own with fewer exports.
sim_settings = files('settings.c')
sim_common = {
  'soversion': '1',
  'link_whole': sim_core,
  'dependencies': [cuda_h, threads],
  'gnu_symbol_visibility': 'hidden',
}
sim_link = ['-Wl,-Bsymbolic']

sim = shared_library('cuda', sim_settings, c_args: '-DDRIVER_VERSION=13000',
  link_args: sim_link + ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map', kwargs: sim_common)

old_sims = []
subdir('11.4')
subdir('12.2')
