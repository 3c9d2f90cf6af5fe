old_sims += shared_library('cuda', sim_settings, c_args: '-DDRIVER_VERSION=12020',
  link_args: sim_link + ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map', kwargs: sim_common)
