# tests/library/cases/api.py says how these run.
api_includes = include_directories('.', '../clients', '../../../include')
api_options = {
  'include_directories': api_includes,
  'dependencies': [cuda_h, threads, libdl],
  'c_args': '-DVERSION="@0@"'.format(meson.project_version()),
}

# Whole archives, because nothing refers to a scenario but the section that lists it.
harness = static_library('harness', scenario_main, 'harness/blocks.c', 'harness/loan.c',
  'harness/sleeper.c',
  kwargs: api_options)
api_scenarios = static_library('scenarios',
  'scenarios/adoption.c', 'scenarios/allocation.c', 'scenarios/arguments.c',
  'scenarios/both_sides.c', 'scenarios/churn.c', 'scenarios/contexts.c', 'scenarios/deleters.c',
  'scenarios/failures.c', 'scenarios/frameworks.c', 'scenarios/graphs.c', 'scenarios/journals.c',
  'scenarios/queries.c', 'scenarios/recording.c', 'scenarios/reuse.c', 'scenarios/statistics.c',
  'scenarios/sleeping.c', 'scenarios/spilling.c', 'scenarios/waking.c', 'scenarios/streams.c', 'scenarios/trim.c',
  kwargs: api_options)

examples = custom_target('examples', input: '../../../docs/api.md', depend_files: 'page.py',
  output: ['allocate.c', 'record.c', 'query.c', 'adopt.c', 'scope.c', 'optional.c', 'deleter.hpp',
    'pytorch.py', 'mempool.py', 'cupy.py'],
  command: [python, files('page.py'), '@OUTPUT@'])

# By its path, since Meson would put a library of its own after the driver.
cupool_first = ['-Wl,--no-as-needed', '-Wl,' + libcupool.full_path()]
unlinked = api_options + {'link_args': on_driver['link_args'], 'link_depends': sim}
linked = api_options + {
  'link_args': cupool_first + on_driver['link_args'],
  'link_depends': [libcupool, sim],
}

api_programs = [
  executable('scenarios', 'harness/found.c', examples[5], 'examples/optional.c',
    link_whole: [harness, api_scenarios], link_with: support, kwargs: unlinked),
  executable('scenarios-linked', 'harness/linked.c', 'examples/c.c',
    examples[0], examples[1], examples[2], examples[3], examples[4],
    link_whole: [harness, api_scenarios], link_with: support, kwargs: linked),
  executable('driverless', scenario_main, 'harness/found.c', 'driverless.c', link_with: support,
    kwargs: api_options),
  executable('driverless-linked', scenario_main, 'harness/linked.c', 'driverless.c',
    link_with: support, link_args: cupool_first, link_depends: libcupool, kwargs: api_options),
]
if add_languages('cpp', required: false, native: false)
  api_programs += executable('owner-linked', 'examples/owner.cpp', examples[6], link_with: support,
    kwargs: linked)
endif
