from benchmarks.work import stamp
from jobseal import App

app = App("bench")


@app.tool(effect="read")
def noop(payload: str) -> str:
    return stamp(payload)


@app.tool(effect="write")
def noop_write(payload: str) -> str:
    return stamp(payload)
