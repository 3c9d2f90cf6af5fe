diagnostics_sources = files('build_id.c', 'check_file.c', 'journal.c', 'ledger.c', 'misuse.c',
  'posted.c', 'publish.c', 'python.c', 'python_calls.c', 'python_sites.c', 'site_totals.c', 'sites.c',
  'statistics.c', 'timing.c', 'tracing.c', 'unwind.c')
