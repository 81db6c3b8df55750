"""More tools than a claim compares one by one."""

from jobseal import App

app = App("many")
app.limit("pair", concurrency=2)


def work() -> None:
    pass


plain = [app.tool(name=f"plain{n}", effect="read", queue=f"q{n % 4}")(work) for n in range(60)]
paired = [app.tool(name=f"paired{n}", effect="read", queue="q0", limit="pair")(work) for n in range(3)]
for n in range(12):
    app.limit(f"own{n}", concurrency=1)
limited = [app.tool(name=f"limited{n}", effect="read", queue="q1", limit=f"own{n}")(work) for n in range(12)]
