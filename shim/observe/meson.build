observe_sources = files('counters.c', 'filename.c', 'host.c', 'identity.c', 'json.c',
  'ledger_json.c', 'log.c', 'options.c', 'output.c', 'peaks.c', 'python_data.c', 'recorder.c',
  'rivals.c', 'times.c', 'trace_file.c', 'values.c', 'workers.c')
