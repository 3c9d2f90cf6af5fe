cmocka = dependency('cmocka', required: false)

foreach name : ['array_size', 'backing', 'budget', 'decision', 'elf', 'heap', 'holes', 'host', 'json',
                'lock', 'lock_rules', 'options', 'pace', 'placement', 'pointer_scan', 'policy',
                'pool', 'python_data', 'recorder', 'relay', 'stream_cache', 'table', 'ticker']
  if cmocka.found()
    test(name, executable(name, name + '.c',
        c_args: checked_arguments + '-DHOSTS="@0@"'.format(meson.current_source_dir() / 'hosts'),
        include_directories: shim_includes,
        link_with: checked_parts,
        dependencies: [cmocka, cuda_h, threads]),
      suite: 'unit')
  else
    test(name, find_program('sh'), args: ['-c', 'echo "skip: cmocka is not installed"; exit 77'],
      suite: 'unit')
  endif
endforeach
