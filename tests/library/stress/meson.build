# cases.py says how these run.
stress_options = on_driver + {
  'include_directories': include_directories('.', '../api', '../clients', '../../../include'),
  'link_with': [harness, support],
}
stress_programs = [
  executable('churn', 'churn/blocks.c', 'churn/main.c', 'churn/workers.c', kwargs: stress_options),
  executable('model', 'model/audit.c', 'model/blocks.c', 'model/claims.c', 'model/contents.c',
    'model/main.c', 'model/operations.c', 'model/places.c', '../api/harness/found.c',
    kwargs: stress_options),
  executable('sweep', 'sweep/allocator.c', 'sweep/faults.c', 'sweep/main.c', 'sweep/stories.c',
    'sweep/api_stories.c', 'sweep/compaction_stories.c', 'sweep/copy_stories.c',
    'sweep/sleep_stories.c', 'sweep/world.c',
    '../api/harness/found.c', kwargs: stress_options),
]

stress_runner = [files('run.py'), '--build', meson.project_build_root()]
import('fs').read('cases.py')
foreach name : run_command(python, stress_runner, check: true).stdout().split()
  test(name, python, args: stress_runner + name, suite: 'stress',
    depends: stress_programs + old_sims + [sim, libcupool], timeout: 600)
endforeach
