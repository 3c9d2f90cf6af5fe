cli_needs = [
  dependency('jansson', version: '>=2.11', required: false),
  dependency('libdw', required: false),
  dependency('libelf', required: false),
]
has_command = cli_needs[0].found() and cli_needs[1].found() and cli_needs[2].found()
if not has_command
  warning('the cupool command is left out: it needs the headers of Jansson and libdw')
  subdir_done()
endif

libdir_from_command = is_wheel ? '.' : run_command(relative_path,
  prefix / get_option('bindir'), libdir, check: true).stdout().strip()

foreach folder : ['compare', 'diff', 'gate', 'profile', 'report', 'sites', 'spending', 'top',
                  'trace']
  subdir(folder)
endforeach

# The command carries these, so that it needs no installed package.
python_sources = configuration_data()
foreach name, path : {'SNAPSHOT_PY': '_snapshot.py', 'SITECUSTOMIZE_PY': '_startup/sitecustomize.py'}
  python_sources.set_quoted(name,
    fs.read('../python/cupool' / path).replace('\\', '\\\\').replace('\n', '\\n'))
endforeach
configure_file(output: 'python_sources.h', configuration: python_sources)

# meson-python would rewrite an install_rpath, or one without the braces, as the new kind of run path.
wheel_run_path = is_wheel ? ',-rpath,${ORIGIN}/lib' : ''

command = executable('cupool',
  'main.c', 'check.c', 'compare.c', 'diff.c', 'info.c', 'metrics.c', 'replay.c', 'report.c',
  'pytest_sites.c', 'run.c', 'sleep.c', 'top.c',
  'common/child.c', 'common/encoding.c', 'common/field.c', 'common/files.c', 'common/flags.c',
  'common/frameworks.c', 'common/library.c', 'common/list.c', 'common/replace.c', 'common/text.c',
  'common/tree.c',
  'replay/columns.c', 'replay/fit.c', 'replay/frees.c', 'replay/machine.c',
  'replay/replay.c', 'replay/settings.c', 'replay/shapes.c', 'replay/takes.c',
  'replay/timeline.c', 'replay/work.c',
  'trace/snapshot.c',
  compare_sources, diff_sources, gate_sources, profile_sources, report_sources, report_page,
  sites_sources, spending_sources, top_sources, trace_sources,
  c_args: ['-Wconversion', '-Wshadow', '-Wmissing-prototypes',
    '-DCUPOOL_VERSION="@0@"'.format(meson.project_version()),
    '-DLIBDIR="@0@"'.format(libdir),
    '-DLIBDIR_FROM_COMMAND="@0@"'.format(libdir_from_command)],
  include_directories: shim_includes,
  link_with: shim_parts,
  # libstdc++ has the demangler; by its soname, so that no C++ compiler is needed. The old kind of
  # run path also serves libdw's own needs, from the folder that scripts/pack-command fills.
  link_args: ['-l:libstdc++.so.6', '-Wl,--disable-new-dtags' + wheel_run_path],
  build_rpath: is_wheel ? '' : '$ORIGIN/lib',
  install: true,
  kwargs: native_place,
  dependencies: cli_needs + [cuda_h, libdl, cc.find_library('m')])

if is_wheel
  subdir_done()
endif
install_man('cupool.1')
install_data('completion.bash', rename: 'cupool',
  install_dir: get_option('datadir') / 'bash-completion/completions')
