"""Chat tools and agents on running workers: health, fallbacks, budgets and limits on tokens."""

import json

import pytest

from jobseal.storage.ledger import providers
from tests.apps.chats import PRICE
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = pytest.mark.lengthy
both = pytest.mark.parametrize("dialect", ["openai", "anthropic"])


@pytest.fixture
def serve(new_cluster, monkeypatch):
    def start(workers=1, **account):
        monkeypatch.setenv("CHAT_ACCOUNT", json.dumps(account))
        cluster = new_cluster("tests.apps.chats")
        cluster.start("scheduler")
        for _ in range(workers):
            cluster.worker()
        return cluster

    return start


def health(cluster, name):
    return cluster.ledger.run(providers.every())[name].state


@pytest.mark.parametrize(
    ("dialect", "trouble", "mended"), [("openai", "credit", True), ("anthropic", "spend_limit_reached", False)]
)
def test_an_account_that_cannot_pay_holds_its_jobs_until_it_is_repaired(simulate, serve, dialect, trouble, mended):
    model = simulate(dialect).model
    setattr(model, trouble, not mended)
    cluster = serve()
    jobs = [cluster.tools.realtime[dialect].submit(text=text) for text in "abc"]
    until(lambda: health(cluster, dialect) == "auth_required" and all(job.info().state != "running" for job in jobs))
    setattr(model, trouble, mended)
    cluster.ledger.run(providers.act(dialect, "repair"))
    assert [job.result(30).mood for job in jobs] == ["Happy"] * 3
    assert len(model.bills) == 3


@pytest.mark.parametrize("trouble", ["no credit", "overloaded", "server errors"])
def test_a_fallback_answers_while_the_provider_is_unhealthy(simulate, serve, trouble):
    first, second = simulate("openai").model, simulate("anthropic").model
    cluster = serve(tokens="1M/m")
    steady = cluster.tools.steady
    assert reaches(steady.submit(text="well"), "succeeded").fallback is None
    first.credit = trouble != "no credit"
    first.overloaded = 10**6 * (trouble == "overloaded")
    first.answer = (lambda text: 500) if trouble == "server errors" else None

    jobs = [steady.submit(text=f"row {number}") for number in range(5)]
    assert [job.result(30).mood for job in jobs] == ["Happy"] * 5
    assert {job.info().fallback for job in jobs} == {"spare"}
    assert sum(job.info().cost for job in jobs) == pytest.approx(second.cost((3, 15)))
    assert health(cluster, "openai") != "ready" == health(cluster, "anthropic")

    first.credit, first.overloaded, first.answer = True, 0, None
    if trouble == "no credit":
        cluster.ledger.run(providers.act("openai", "repair"))

    def answered_by_its_own():
        (job := steady.submit(text="again")).result(30)
        return job.info().fallback is None

    until(answered_by_its_own)
    audit.check_cluster(cluster)


def test_a_fallbacks_trouble_is_its_own_providers(simulate, serve):
    first, second = simulate("openai").model, simulate("anthropic").model
    first.credit = second.credit = False
    cluster = serve()
    job = cluster.tools.steady.submit(text="fine")
    until(lambda: health(cluster, "anthropic") == "auth_required")
    first.credit = True
    cluster.ledger.run(providers.act("openai", "repair"))
    assert job.result(30).mood == "Happy" and job.info().fallback is None


def test_a_budget_holds_without_an_estimate_from_the_user(simulate, serve):
    model = simulate("openai").model
    batch = (
        serve()
        .tools.realtime["openai"]
        .map([{"text": f"row {number}"} for number in range(50)], name="rows", budget=0.0005)
    )
    assert batch.join(30).waiting == "budget"
    assert 0.0003 < batch.info().cost == model.cost(PRICE) <= 0.0005


def decide_to_respond(text):
    return "Hello." if text.rstrip().endswith("tags.") else {"decision": {"action": "respond"}}


@both
def test_an_agent_calls_an_accounts_own_api_within_its_limit_on_tokens(simulate, serve, dialect):
    model = simulate(dialect).model
    model.answer, model.ignores_schema = decide_to_respond, True
    cluster = serve(tokens="1M/m")
    assert cluster.tools.agents[dialect].submit("Hi").result(30).text == "Hello."
    assert [bool(bill.asked.schema) for bill in model.bills] == [True, False]


def test_an_agent_does_not_pass_a_filtered_answer_off_as_whole(simulate, serve):
    model = simulate("openai").model
    model.answer = lambda text: (
        ("Hel", "content_filter") if decide_to_respond(text) == "Hello." else decide_to_respond(text)
    )
    assert "content filter" in reaches(serve().tools.agents["openai"].submit("Hi"), "failed").error.message


@pytest.mark.slow
@pytest.mark.processes
def test_three_workers_keep_the_provider_within_its_limit_on_tokens_and_above_nine_tenths(simulate, serve):
    most, period, windows = 20_000, 10, 4
    model = simulate("openai").model
    model.tokens = (most, period)
    tool = serve(workers=3, tokens=f"{most}/{period}s").tools.realtime["openai"]
    tool.map([{"text": f"{number} " + "word " * (number * 37 % 200)} for number in range(600)], name="rows")
    until(lambda: model.bills and model.bills[-1].at > model.bills[0].at + period * windows, timeout=120)

    bills = model.bills
    began = bills[0].at
    fullest = max(sum(each.tokens for each in bills if bill.at <= each.at < bill.at + period) for bill in bills)
    mean = sum(bill.tokens for bill in bills if bill.at < began + period * windows) / windows
    print(f"The fullest window had {fullest / most:.1%} of the limit, and the mean one {mean / most:.1%}.")
    assert model.refusals == [] and 0.9 * most < mean <= fullest <= most


def test_workers_share_an_accounts_limit_on_tokens(simulate, serve):
    model = simulate("openai").model
    tool = serve(workers=3, tokens="10k/h").tools.realtime["openai"]
    batch = tool.map([{"text": f"{number} " + "word " * 40} for number in range(200)], name="rows")
    until(lambda: (info := batch.info()).waiting == "token_limit" and not info.counts.get("running"))
    assert 9000 < sum(bill.tokens for bill in model.bills) <= 10_000


def test_a_job_that_is_alone_goes_to_the_fallback_and_is_not_kept_for_probing(simulate, serve):
    simulate("openai").model.overloaded = 10**6
    simulate("anthropic")
    assert reaches(serve().tools.steady.submit(text="fine"), "succeeded", 15).fallback == "spare"
