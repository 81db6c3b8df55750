from jobseal import App

app = App("bench")


@app.tool(effect="read")
def noop(payload: str) -> int:
    return len(payload)
