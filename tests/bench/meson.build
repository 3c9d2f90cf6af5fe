benchmarks = [libcupool]
foreach name : nvcc.found() ? ['camera_threads', 'pairs', 'thrust_pipeline'] : []
  benchmarks += custom_target(name, input: name + '.cu', output: name, command: nvcc_command)
endforeach
alias_target('benchmarks', benchmarks)
