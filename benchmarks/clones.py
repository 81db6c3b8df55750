"""Fills PostgreSQL quickly, with clones of the rows that the copy wrote for one real job of `orders_jobseal`."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import psycopg
from psycopg.rows import dict_row

from jobseal.model.job_copy import JobCopy
from jobseal.storage.database import tokens
from jobseal.storage.ledger import moved, moving
from tests.harness.cluster import Cluster

JOBS_OF_A_CUSTOMER = 100
_TABLES = {"jobseal_jobs": "id", "jobseal_tags": "job", "jobseal_search": "id"}


class Order(NamedTuple):
    id: str
    order: int
    customer: int
    fingerprint: str


MODEL_INPUT = {"order": 987_654_321, "customer": 876_543_219}


def order(number: int) -> Order:
    digest = hashlib.sha256(b"%d" % number).hexdigest()
    return Order(digest[:32], 1_000_000 + number, number // JOBS_OF_A_CUSTOMER, digest[::-1])


class Clones:
    """Each has its own id, number, order, customer, fingerprint and marker in Redis. They are not put in the chain."""

    def __init__(self, cluster: Cluster, url: str, model_id: str) -> None:
        self._cluster, self._url = cluster, url
        self._copy = cluster.ledger.run(moved.copy(model_id, None))
        self._model = Order(model_id, fingerprint=self._copy.record["fingerprint"], **MODEL_INPUT)
        with psycopg.connect(url, row_factory=dict_row) as db:
            found = (db.execute(f"SELECT * FROM {table} WHERE {id} = %s", [model_id]) for table, id in _TABLES.items())
            self._job, self._tag, self._indexed = (rows.fetchone() or {} for rows in found)
        del self._indexed["number"]
        self._shared = tokens.of_record("bench", self._copy.outline()) - _own_tokens(self._model)
        row = self._job_row(sample := order(12_345), 1)
        really = tokens.of_record("bench", JobCopy.parse(row["record"], row["data"], row["details"]).outline())
        assert len(really ^ (self._shared | _own_tokens(sample))) < 5, "A clone is not indexed as a real job would be"

    def add(self, numbers: range) -> None:
        meta = self._cluster.ledger.keys("meta")
        first = self._cluster.redis.client.hincrby(meta, "jobs", len(numbers)) - len(numbers) + 1
        orders, shared = list(enumerate(map(order, numbers), first)), " ".join(self._shared)
        with psycopg.connect(self._url) as db:
            db.execute("SET maintenance_work_mem = '512MB'")
            own = "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = ANY(%s) AND indexdef !~ 'UNIQUE'"
            indexes = db.execute(own, [list(_TABLES)]).fetchall()
            for name, _ in indexes:  # building an index afresh is quicker than adding to it
                db.execute(f"DROP INDEX {name}")
            _load(db, "jobseal_jobs", (self._job_row(each, seq) for seq, each in orders))
            tag_rows = ({"job": each.id, "seq": seq, "value": each.customer} for seq, each in orders)
            _load(db, "jobseal_tags", (self._tag | row for row in tag_rows))
            indexed = ({"id": o.id, "seq": seq, "tokens": " ".join([shared, *_own_tokens(o)])} for seq, o in orders)
            _load(db, "jobseal_search", (self._indexed | row for row in indexed))
            for _, definition in indexes:
                db.execute(definition)
            db.execute("ANALYZE")
        for start in range(0, len(orders), 1000):
            markers = [self._marked(each, seq) for seq, each in orders[start : start + 1000]]
            self._cluster.ledger.run(moving.catch_up(markers, 0))

    def _job_row(self, clone: Order, seq: int) -> dict[str, Any]:
        record, data = self._job["record"], self._job["data"]
        for old, new in zip(map(str, self._model), map(str, clone), strict=True):
            record, data = record.replace(old, new), data.replace(old, new)
        record = record.replace(f'"seq":"{self._job["seq"]}"', f'"seq":"{seq}"')
        return self._job | {"id": clone.id, "seq": seq, "record": record, "data": data}

    def _marked(self, clone: Order, seq: int) -> JobCopy:
        record = {"id": clone.id, "seq": str(seq), "state": "succeeded", "tenant": "default"}
        keyed = {"key": clone.fingerprint[:32], "request": clone.fingerprint[32:]}
        return JobCopy(record | keyed, {}, version=self._job["version"])


def _own_tokens(each: Order) -> set[str]:
    labels = [f"tag customer:{each.customer}", f"fingerprint {each.fingerprint[:6]}"]
    labels += [f"id {each.id[:6]}", f"id {each.id[:4]} {each.id[-4:]}"]
    return set(map(tokens._hashed, labels)).union(*map(tokens._of_short_word, (str(each.order), str(each.customer))))


def _load(db: psycopg.Connection[Any], table: str, rows: Iterator[dict[str, Any]]) -> None:
    first = next(rows)
    with db.cursor().copy(f"COPY {table} ({', '.join(first)}) FROM STDIN") as copy:
        copy.write_row(list(first.values()))
        for row in rows:
            copy.write_row(list(row.values()))
