if not has_command
  subdir_done()
endif

traced = executable('traced', 'traced.c', include_directories: ['../clients', '../../include'],
  link_with: support, kwargs: on_driver)
log_events = executable('log-events', 'log_events.c',
  objects: command.extract_objects('base/files.c', 'base/folders.c',
    'base/text.c', 'base/tree.c', 'trace/about.c',
    'trace/cells.c', 'trace/decoder.c', 'trace/input.c', 'trace/lines.c', 'trace/live.c',
    'trace/records.c', 'trace/rmm_clock.c', 'trace/rmm_header.c', 'trace/rmm_log.c',
    'trace/rmm_values.c', 'trace/trace.c'),
  include_directories: ['../../cli', shim_includes], link_with: shim_parts,
  dependencies: cli_needs[0])

# Reading the tests makes Meson configure again when they change.
foreach name : ['damage', 'log_faults', 'logs', 'recording', 'replaying']
  import('fs').read(name + '.py')
endforeach
foreach name : run_command(python, files('run.py'), '--list', check: true).stdout().split()
  test(name, python, suite: 'cli', timeout: 300,
    depends: [command, libcupool, sim, cli_client, traced, log_events],
    args: [files('run.py'), meson.project_build_root(), get_option('driver_headers'), name])
endforeach
