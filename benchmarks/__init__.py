"""jobseal's figures, held to their targets and set beside its peers'.

`rows/` has one module for each row, with its method in the docstring. `systems/` drives each queue in the same
terms. The modules named `*_jobseal`, `*_celery` and so on are the apps that workers and servers load.
"""
