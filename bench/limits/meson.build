# It is built as the library's test clients are, so it runs on the simulator as well as on a GPU.
case_program = executable('cases', scenario_main, 'capacity.c', 'case.c', 'compaction.c',
  'copies.c', 'latency.c', 'neighbours.c', 'server.c', 'sleep.c', link_with: support,
  include_directories: [client_includes, include_directories('../../include')],
  kwargs: on_driver + {'dependencies': on_driver['dependencies'] + cc.find_library('m')})
