subdir('host')
subdir('gpu')
subdir('limits')
alias_target('benchmarks', host_programs + gpu_benchmarks + [case_program])

at_root = {'workdir': meson.project_source_root(), 'suite': 'project'}
test('benchmark_runner_judges_and_reports', python, args: ['-m', 'bench.test_runner'], timeout: 120,
  kwargs: at_root + {'suite': ['project', 'long']})
test('third_party_programs_are_run_judged_and_shown', python, timeout: 120,
  args: ['-m', 'bench.test_third_party'], kwargs: at_root)
test('traces_fit_their_bounds_of_memory_and_driver_calls', python, depends: host_programs,
  args: ['-m', 'bench', '--build', meson.project_build_root(), 'traces'], kwargs: at_root)
test('performance_page_matches_its_data', python, args: ['-m', 'bench.publish', '--check'],
  kwargs: at_root)
