if not has_command
  subdir_done()
endif

traced = executable('traced', 'traced.c', include_directories: ['../clients', '../../include'],
  link_with: support, kwargs: on_driver)

# Reading the tests makes Meson configure again when they change.
foreach name : ['damage', 'recording', 'replaying']
  import('fs').read(name + '.py')
endforeach
foreach name : run_command(python, files('run.py'), '--list', check: true).stdout().split()
  test(name, python, suite: 'cli', timeout: 300,
    depends: [command, libcupool, sim, cli_client, traced],
    args: [files('run.py'), meson.project_build_root(), get_option('driver_headers'), name])
endforeach
