if not has_command
  subdir_done()
endif

# The command as a machine without the charting library builds it: the linker takes the first page.
no_page = custom_target('no_page', output: 'no_page.c', command: embed_page)
without_page = executable('without_page', no_page,
  objects: command.extract_all_objects(recursive: false), link_with: shim_parts,
  link_args: ['-Wl,--allow-multiple-definition', '-l:libstdc++.so.6'],
  dependencies: cli_needs + [libdl, cc.find_library('m')])

# Reading the tests makes Meson configure again when they change.
foreach name : ['exports', 'figures', 'large', 'page', 'paths']
  import('fs').read(name + '.py')
endforeach
foreach name : run_command(python, files('run.py'), '--list', check: true).stdout().split()
  test(name, python, suite: 'cli', timeout: 600,
    depends: [command, without_page, libcupool, sim, cli_client],
    args: [files('run.py'), meson.project_build_root(), get_option('driver_headers'), name])
endforeach
