# The tests of clients/manifest.py, which run the programs of clients/, api/ and gpu/.
runner_python = find_program('python3')
runner = [files('clients/run.py'), '--build', meson.project_build_root()]
under_test = client_programs + api_programs + old_sims + [sim, libcupool]

# Reading the manifest makes Meson configure again when it changes.
import('fs').read('clients/api_cases.py')
import('fs').read('clients/guard_cases.py')
import('fs').read('clients/guest_cases.py')
import('fs').read('clients/manifest.py')
import('fs').read('clients/real_programs.py')
import('fs').read('clients/setting_cases.py')
import('fs').read('clients/watch_cases.py')
foreach line : run_command(runner_python, runner, '--list', check: true).stdout().strip().split('\n')
  fields = line.split()
  test(fields[0], runner_python, args: runner + ['--driver', fields[1], fields[0]],
    suite: fields[1], is_parallel: fields[2] == 'parallel', depends: under_test, timeout: 400)
endforeach
test('every_scenario_is_in_the_manifest', runner_python, args: runner + ['--coverage'],
  suite: 'sim', depends: under_test)

subdir('stress')
