if not has_command
  test('command', find_program('sh'), suite: 'cli',
    args: ['-c', 'echo "skip: the command was left out, for want of Jansson or libdw"; exit 77'])
  subdir_done()
endif

# The tests name source lines, whatever the build type, and unwind without frame pointers.
as_shipped = ['-g', '-O2', '-fomit-frame-pointer', '-fno-optimize-sibling-calls']
workspace = shared_library('cublas_stand_in', 'workspace.c', c_args: as_shipped, kwargs: on_driver)
cli_client = executable('client', 'client.c', c_args: as_shipped,
  include_directories: ['../clients', '../../include'], link_with: [support, workspace],
  kwargs: on_driver)
cli_frames = executable('frames', 'frames.c', c_args: as_shipped,
  include_directories: '../clients', link_with: support, kwargs: on_driver)
cli_resident = executable('resident', 'resident.c', include_directories: '../clients',
  link_with: support, kwargs: on_driver)
# The loader gives a setuid program neither LD_PRELOAD nor LD_LIBRARY_PATH, so the tests link it.
cli_secure = static_library('resident', 'resident.c', support_sources,
  include_directories: '../clients', dependencies: cuda_h)

# Reading the tests makes Meson configure again when they change.
foreach name : ['accidents', 'comparing', 'formats', 'jobs', 'regressions', 'running',
    'guarding', 'watching']
  import('fs').read(name + '.py')
endforeach
foreach name : run_command(python, files('run.py'), '--list', check: true).stdout().split()
  test(name, python, suite: 'cli', timeout: 300,
    depends: [command, libcupool, sim, cli_client, cli_frames, cli_resident, cli_secure],
    args: [files('run.py'), meson.project_build_root(), get_option('driver_headers'), name])
endforeach

if cmocka.found()
  test('spread', executable('spread', 'spread.c', '../../cli/trial/spread.c',
      '../../cli/trial/comparison.c', '../../cli/base/text.c', '../../cli/base/tree.c',
      include_directories: ['../../cli', shim_includes], link_with: shim_parts,
      dependencies: [cmocka, cli_needs[0], cc.find_library('m')]),
    suite: 'unit')
endif
