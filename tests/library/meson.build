subdir('clients')
subdir('api')
subdir('gpu')

# The tests of cases/manifest.py, which run the programs of those three folders.
runner = [files('run.py'), '--build', meson.project_build_root()]
under_test = client_programs + api_programs + old_sims + [sim, libcupool, checked_libcupool]

# Reading the cases makes Meson configure again when they change.
foreach name : ['api', 'compaction', 'gpu', 'guards', 'guests', 'manifest', 'settings', 'sleep',
                'watch']
  import('fs').read('cases' / name + '.py')
endforeach
foreach line : run_command(python, runner, '--list', check: true).stdout().strip().split('\n')
  fields = line.split()
  test(fields[0], python, args: runner + ['--driver', fields[1], fields[0]],
    suite: fields[1], is_parallel: fields[2] == 'parallel', depends: under_test, timeout: 400)
endforeach

# Starting Python takes longer than most of them do, so scripts/test --quick runs many in one.
batches = 32
foreach batch : range(batches)
  test('batch_@0@'.format(batch), python, args: runner + ['--batch', '@0@/@1@'.format(batch, batches)],
    suite: 'quick', depends: under_test, timeout: 400)
endforeach
add_test_setup('all', exclude_suites: 'quick', is_default: true)

test('every_scenario_is_in_the_manifest', python, args: runner + ['--coverage'],
  suite: 'sim', depends: under_test)

subdir('stress')
