"""A search gives the same answers from Redis, SQLite and PostgreSQL."""

import json
import random

import pytest

from jobseal.base import limits
from jobseal.model.history import JobQuery, Query
from jobseal.storage.database import search
from jobseal.storage.ledger import attempts, fleet, journal
from jobseal.storage.ledger.attempts import Outcome
from tests.harness.databases import in_redis, move


@pytest.fixture
def shop(new_cluster, place):
    cluster = new_cluster(durability="relaxed", **place)

    def ended(value=None, text="", **options):
        (job := cluster.tools.echo.options(**options).submit(value, text)).cancel()
        return job.id

    def jobs(q=None, limit=100, **filters):
        found, cursor = [], None
        while cursor or (cursor is None and not found):
            page = cluster.deployment.history.jobs(JobQuery(q=q, cursor=cursor, **filters), limit)
            found, cursor = [*found, page.items], page.next_cursor
        return [job.id for items in found for job in items]

    def events(q=None, **filters):
        page = cluster.deployment.history.page(Query(q=q, **filters), 100)
        assert (page.next_cursor, page.unreadable) == (None, [])
        return [entry.job for entry in page.items]

    cluster.ended, cluster.jobs, cluster.events = ended, jobs, events
    return cluster


def test_field_names_tags_and_short_ids_find_moved_uncopied_and_unfinished_jobs(shop):
    moved, other = shop.ended({"order": 47005}), shop.ended({"invoice": 47005}, tags={"shop": "Bergen"})
    move(shop)
    uncopied, unfinished = shop.ended({"order": 47005}), shop.tools.echo.submit({"order": 47005}).id
    for q in ("order 47005", '"order: 47005"', "ORDER: 47005", "rde 700"):
        assert shop.events(q) == shop.jobs(q) == [unfinished, uncopied, moved], q
    assert shop.jobs("bergen") == shop.jobs("47005", tag=["shop:Bergen"]) == [other]
    for id in (moved, uncopied, unfinished):
        for short in (id, id[:8], id[:6].upper(), f"{id[:4]}…{id[-4:]}", f"{id[:4]}...{id[-4:]}"):
            assert shop.jobs(short) == [id] and set(shop.events(short)) == {id}
    assert shop.jobs("order 47006") == shop.events("order 47006") == []


def test_whole_words_come_first_and_filters_come_before_paging(shop):
    whole = [shop.ended(text=f"A cat, number {number}", tenant="acme") for number in range(3)]
    parts = [shop.ended(text="concatenate", tenant="acme") for _ in range(3)]
    foreign = [shop.ended(text="cat", tenant="other") for _ in range(70)]
    waiting = shop.tools.echo.options(tenant="acme").submit(text="cats").id
    move(shop)

    assert shop.jobs("cat", limit=2, tenant="acme") == [*whole[::-1], waiting, *parts[::-1]]
    page = shop.deployment.history.jobs(JobQuery(q="cat", tenant="acme", state="cancelled"), 4)
    assert [(job.id, job.whole) for job in page.items] == [*((id, True) for id in whole[::-1]), (parts[2], False)]
    assert shop.jobs("cat", limit=30, tenant="other", tool="echo@1") == foreign[::-1]
    assert shop.jobs("cat", state="queued") == [waiting]
    assert shop.jobs("cat cancelled number") == whole[::-1] and shop.events("cat cancelled number") == []
    shop.api()
    with shop.http("viewer", "acme") as http:
        found = http.get("/v1/history/jobs", params={"q": "cat", "limit": 3}).json()["items"]
        assert [(job["id"], job["matches"][0]["field"]) for job in found] == [(id, "input.text") for id in whole[::-1]]
        assert http.get("/v1/history/jobs", params={"q": "cat", "tenant": "other"}).status_code == 403
        assert http.get("/v1/history/jobs", params={"cursor": "3-1"}).status_code == 422


ODD = [
    "a' OR 1=1 --",
    "x:* & !y",
    "NEAR(a b)",
    "100%_",
    "back\\slash",
    "nul\0byte",
    "İSTANBUL",
    "Straße",
    "東京都庁",
    "🙂",
]


def test_what_users_write_is_only_text(shop):
    ids = {text: shop.ended(text=f"({text})") for text in ODD}
    move(shop)
    for text, id in ids.items():
        assert shop.jobs(f'"{text}"') == shop.events(f'"{text}"') == [id], text
    assert shop.jobs("istanbul") == [ids["İSTANBUL"]] and shop.jobs("京都") == [ids["東京都庁"]]
    for q in ("nosuch OR nul", "nul*", '"nul', "tokens:nul", "\0\0", " ".join(f"w{n}" for n in range(400))):
        assert shop.jobs(q) == shop.events(q) == []
    assert shop.events(tool="a\0'") == shop.events(job="a\0'") == shop.jobs(batch="a\0'") == []


def test_huge_and_broken_text_is_copied_and_found(shop):
    noise = random.Random(1).randbytes(limits.INDEXED_CHARS // 3).hex()
    huge = [shop.ended(text=f"{text} needle") for text in (noise * 6, "".join(map(chr, range(0x4E00, 0x9000))))]
    odd, run = shop.tools.add.submit(1), shop.ledger.run
    run(fleet.heartbeat("w", fleet.Offer("tool", 1, [shop.tools.add._spec.lane]), {}, 3600))
    claim = run(attempts.claim("w", "s.1"))
    run(attempts.note(claim, 1, "log", json.dumps({"message": "\udc00", "fields": {"k\ud800": "\0"}})))
    run(attempts.finish(odd.id, claim.token, Outcome("succeeded", value=json.dumps({"\0": "\0 needle"}))))
    run(journal.acted("noted", "code", text="\ud800\0"))
    move(shop)
    assert not shop.deployment.keeper or not shop.deployment.keeper.tend()
    assert not shop.deployment.database or not in_redis(shop)
    assert shop.jobs("needle") == shop.events("needle") == [odd.id, *huge[::-1]]
    assert shop.jobs(noise[5000:5020]) == huge[:1]
    shop.api()
    with shop.http() as http:
        for path in ("/v1/history", "/v1/history/jobs"):
            assert http.get(path, params={"q": "needle"}).raise_for_status().json()["items"]


def test_terms_of_every_frequency_are_found_whole(shop, monkeypatch):
    for name, rows in {"_CANDIDATES": 6, "_GLANCE": 4, "_COMMON": 5, "_STRETCH": 9}.items():
        monkeypatch.setattr(search, name, rows)
    texts = [f"every {'early' * (number < 15)} {'seldom' * (number % 13 == 0)}" for number in range(40)]
    ids = [shop.ended(text=text) for text in texts]
    move(shop)
    for word in ("every", "early", "seldom"):
        expected = [id for id, text in zip(ids, texts, strict=True) if word in text][::-1]
        assert shop.events(word) == shop.jobs(word, limit=7) == expected
    lone = [shop.ended(text=text) for text in ("lone every", "lone")]
    for _ in range(5):
        shop.ended(text="every")
    move(shop)
    assert shop.jobs("lone every") == lone[:1], "a term that most jobs have still counts"
