if not has_command
  subdir_done()
endif

# They link only in the build that scripts/fuzz sets up. libFuzzer's main() comes before the
# command's, and takes its place. Under newer kernels a PIE can land on the heap of clang 14's ASan.
fuzzing = static_library('fuzzing', 'harness.c', 'reading.c', 'replaying.c',
  include_directories: ['../../cli', shim_includes], dependencies: [cli_needs[0], cuda_h],
  build_by_default: false)
foreach name : ['options', 'rmm_log', 'suppressions', 'trace']
  executable('fuzz-' + name, name + '.c',
    objects: command.extract_all_objects(recursive: true),
    include_directories: ['../../cli', shim_includes],
    link_with: [fuzzing, shim_parts],
    link_args: ['-fsanitize=fuzzer', '-no-pie', '-Wl,--allow-multiple-definition,--wrap=exit'],
    dependencies: cli_needs + [cuda_h, libdl],
    build_by_default: false)
endforeach
