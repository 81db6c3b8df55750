from benchmarks import startup_work
from jobseal import App

startup_work.load()
app = App("bench")
meet = app.tool(effect="read")(startup_work.meet)
