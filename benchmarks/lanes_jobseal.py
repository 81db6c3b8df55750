from jobseal import App

app = App("bench")
app.limit("each-key", concurrency=1, rate="1/s", per="key")


def echo(key: int) -> int:
    return key


async def aecho(key: int) -> int:
    return key


ordinary = [app.tool(name=f"ordinary{n}", effect="read")(echo) for n in range(200)]
shared = [app.tool(name=f"shared{n}", effect="read", shared=True)(aecho) for n in range(300)]
keyed = app.tool(name="keyed", effect="read", limit="each-key")(echo)
