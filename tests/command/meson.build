if not has_command
  test('command', find_program('sh'), suite: 'cli',
    args: ['-c', 'echo "skip: the command was left out, for want of Jansson or libdw"; exit 77'])
  subdir_done()
endif

subdir('cli')
subdir('trace')
subdir('report')
subdir('python')

command_runner = ['-m', 'tests.command']
from_root = {'env': {'PYTHONPATH': meson.project_source_root()}, 'check': true}
# Reading the tests makes Meson configure again when they change.
foreach file : run_command(python, command_runner, '--sources', kwargs: from_root).stdout().split()
  import('fs').read(file)
endforeach
# Every second short test is in the suite `sample`, which keeps scripts/test --quick under 2 minutes.
is_sampled = false
foreach name : run_command(python, command_runner, '--list', kwargs: from_root).stdout().split()
  is_long = (name.startswith('page_') or name.contains('ten_million') or
    name.contains('googletest') or name.contains('random') or name.contains('twenty_times'))
  suite = name.startswith('python_') ? 'python' : 'cli' # these preload the library into Python
  suites = is_long ? [suite, 'long'] : [suite]
  if suites == ['cli']
    is_sampled = not is_sampled
    suites += is_sampled ? ['sample'] : []
  endif
  test(name, python, suite: suites,
    timeout: 600, workdir: meson.project_source_root(),
    depends: [command, without_page, libcupool, sim, cli_client, cli_frames, cli_resident,
      cli_secure, traced, log_events, client_programs, python_helpers],
    args: command_runner + [meson.project_build_root(), get_option('driver_headers'), name])
endforeach
