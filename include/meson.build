install_headers('cupool.h', 'cupool_gtest.h')

# Meson's own module makes a relocatable file only from 0.63 on, and none with an absolute libdir.
pkgconfig_dir = libdir / 'pkgconfig'
pkgconfig_prefix = get_option('libdir').startswith('/') ? prefix : '${pcfiledir}' / run_command(
  relative_path, pkgconfig_dir, prefix, check: true).stdout().strip()
pkgconfig_values = configuration_data({'version': meson.project_version()})
foreach name, path : {'prefix': pkgconfig_prefix,
                      'libdir': '${prefix}' / get_option('libdir'),
                      'includedir': '${prefix}' / get_option('includedir')}
  pkgconfig_values.set(name, path.replace(' ', '\\ '))
endforeach
configure_file(input: 'cupool.pc.in', output: 'cupool.pc', configuration: pkgconfig_values,
  install_dir: get_option('libdir') / 'pkgconfig')
