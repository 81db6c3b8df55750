import os
import time

from jobseal import App

app = App("bench")


@app.tool(effect="read", cost=0.001)
def rate(id: str, stars: int, text: str) -> int:
    return stars


@app.tool(effect="read")
def nap(seconds: float) -> dict[str, float]:
    start = time.time()
    time.sleep(seconds)
    return {"slot": os.getpid(), "start": start, "end": time.time()}
