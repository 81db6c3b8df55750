from benchmarks import startup_work
from benchmarks.noop_celery import app

startup_work.load()
app.task(name="meet", shared=False)(startup_work.meet)
