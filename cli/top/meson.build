top_sources = files('descriptors.c', 'exposition.c', 'processes.c', 'reading.c', 'ringing.c',
  'screen.c', 'table.c')
