gpu_benchmarks = []
bench_headers = files('allocators.cuh', 'bypass.cuh', 'mix.cuh', 'turns.cuh',
  '../../include/cupool.h')
foreach name : nvcc.found() ? ['async_pairs', 'camera_threads', 'kinds', 'launches',
                               'many_streams', 'mixed_pairs', 'pairs', 'sleeping_program',
                               'thrust_pipeline'] : []
  gpu_benchmarks += custom_target(name, input: name + '.cu', output: name,
    command: nvcc_command + ['-I' + meson.project_source_root() / 'include'],
    depend_files: bench_headers)
endforeach

rmm = get_option('rmm')
if nvcc.found() and rmm != ''
  # Copies lie beside the program, so that the folder can be taken to another machine.
  rmm_libraries = custom_target('rmm-libraries',
    input: [rmm / 'librmm/lib64/librmm.so', rmm / 'rapids_logger/lib64/librapids_logger.so'],
    output: ['librmm.so', 'librapids_logger.so'],
    command: ['cp', '@INPUT@', '@OUTDIR@'])
  gpu_benchmarks += custom_target('mixed_pairs_rmm', input: 'mixed_pairs_rmm.cu',
    output: 'mixed_pairs_rmm', depend_files: bench_headers, depends: rmm_libraries,
    command: nvcc_command + ['-I' + rmm / 'librmm/include', '-I' + rmm / 'librmm/include/rapids',
      '-I' + rmm / 'rapids_logger/include', '-L@OUTDIR@', '-lrmm', '-lrapids_logger',
      '-Xlinker', '-rpath=$ORIGIN'])
endif
