spending_sources = files('advice.c', 'spending.c', 'views.c')
