import asyncio
import os
import time

from jobseal import App

app = App("bench")


@app.tool(effect="read", shared=True)
async def wait(seconds: float) -> dict[str, float]:
    start = time.monotonic()
    await asyncio.sleep(seconds)
    return {"pid": os.getpid(), "waited": time.monotonic() - start}
