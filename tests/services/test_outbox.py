"""`submit_on_commit` and its relay, with SQLAlchemy on SQLite. `tests/integration` has PostgreSQL and Django."""

import json
import logging
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from jobseal import App, JobsealError, testing
from jobseal.model.actor import TRUSTED
from jobseal.model.erasure import Selection
from jobseal.services.deploys.check import in_the_outbox
from jobseal.services.outbox import relay
from jobseal.storage.blobs import pins
from jobseal.storage.outbox import visiting
from tests.harness.databases import move
from tests.harness.waiting import until


class Shop:
    def __init__(self, cluster):
        self.cluster, self.tools, self.app = cluster, cluster.tools, cluster.app.name
        self.engine, self.jobs = cluster.tools.engine, cluster.deployment.jobs
        cluster.tools.Base.metadata.create_all(self.engine)
        (self.table,) = cluster.tools.outbox.tables()

    @contextmanager
    def session(self):
        with Session(self.engine) as session:
            session.execute(sa.delete(self.tools.Order))  # SQLite's driver begins no transaction before a write
            yield session

    def commit(self, tool, /, **input):
        with self.session() as session:
            job = tool.using(session).submit_on_commit(**input)
            session.commit()
        return job

    def commit_and_die(self, tool, /, **input):
        """Commits behind the session's back, so that nothing is admitted. Gives the row, which is due."""
        with self.session() as session:
            job = tool.using(session).submit_on_commit(**input)
            session.connection().connection.commit()
        self.table.update(row := replace(self.table.find(self.app, job.id), due=0))
        return row

    def rows(self):
        return self.table.oldest(self.app, 1000)

    def relay(self):
        for row in self.rows():
            self.table.update(replace(row, due=0))
        while relay.admit_due(self.jobs, self.table, self.app):
            pass


@pytest.fixture
def new_shop(new_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("ORDERS_DATABASE", f"sqlite:///{tmp_path}/orders.db")
    return lambda **settings: Shop(new_cluster("tests.apps.orders", **settings))


@pytest.fixture
def shop(new_shop):
    return new_shop()


def test_a_commit_gives_one_job_at_once_and_a_rollback_none(shop, key):
    with shop.session() as session:
        ship = shop.tools.ship.using(session)
        ship.submit_on_commit(key, 1)
        session.rollback()
        job = ship.submit_on_commit(key, 2)
        assert shop.cluster.job_count() == 0
        session.commit()
    assert (shop.cluster.job_count(), job.info().input["order"], shop.rows()) == (1, 2, [])


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_savepoint_takes_only_its_own_jobs_back(shop, key, by_hand):
    with shop.session() as session:
        ship = shop.tools.ship.using(session)
        with session.begin_nested():
            kept = ship.submit_on_commit(key, 1)
        savepoint = session.execute(sa.text("SAVEPOINT mine")) if by_hand else session.begin_nested()
        ship.submit_on_commit(key, 2)
        session.execute(sa.text("ROLLBACK TO mine")) if by_hand else savepoint.rollback()
        assert shop.cluster.job_count() == 0
        session.commit()
    assert (shop.cluster.job_count(), kept.info().state, shop.rows()) == (1, "queued", [])


def test_a_session_that_commits_into_an_outer_transaction_starts_nothing(shop, key, tmp_path):
    with sa.create_engine(shop.engine.url, poolclass=sa.NullPool).connect() as connection, connection.begin() as outer:
        session = Session(connection)
        shop.tools.ship.using(session).submit_on_commit(key)
        session.commit()
        outer.rollback()
    assert (shop.cluster.job_count(), shop.rows()) == (0, [])


def test_the_scheduler_admits_what_a_dead_process_committed(shop, key):
    row = shop.commit_and_die(shop.tools.ship, key=key, order=7)
    shop.cluster.worker()
    shop.cluster.start("scheduler")
    until(lambda: not shop.rows(), 60)
    assert shop.cluster.app.job(row.job).result(60) == 7


def test_several_relays_at_once_give_each_row_one_job(shop, key, monkeypatch):
    monkeypatch.setattr(relay, "ROWS_AT_ONCE", 4)
    for order in range(10):
        shop.commit_and_die(shop.tools.ship, key=key, order=order)
    with ThreadPoolExecutor(3) as pool:
        for each in [pool.submit(shop.relay) for _ in range(3)]:
            each.result()
    assert (shop.cluster.job_count(), shop.rows()) == (10, [])


def test_a_job_may_run_after_another_of_its_transaction(shop, key):
    with shop.session() as session:
        ship = shop.tools.ship.using(session)
        first = ship.submit_on_commit(key, 1)
        second = ship.options(after=first).submit_on_commit(key, 2)
        session.commit()
    assert (second.info().state, second.info().after) == ("blocked", [first.id])


def test_the_handle_leads_to_the_job_that_has_the_idempotency_key(shop, key):
    first, second = (shop.commit(shop.tools.ship.options(idempotency_key=key), key=key) for _ in range(2))
    assert (second.id, shop.cluster.job_count(), shop.rows()) == (first.id, 1, [])


@pytest.mark.parametrize("relayed", [False, True])
def test_a_job_may_run_after_a_row_whose_key_an_earlier_job_has(shop, key, relayed):
    keyed = shop.tools.ship.options(idempotency_key=key)
    earlier = keyed.submit(key, 1)
    with shop.session() as session:
        first = keyed.using(session).submit_on_commit(key, 1)
        second = shop.tools.ship.using(session).options(after=(given_out := first.id)).submit_on_commit(key, 2)
        session.connection().connection.commit() if relayed else session.commit()
    shop.relay()
    assert (second.info().after, shop.cluster.job_count(), shop.rows()) == ([earlier.id], 2, [])
    with pytest.raises(JobsealError, match=f"names {given_out}, which this tenant does not have"):
        shop.tools.ship.options(after=given_out, tenant="another").submit(key)


def test_a_handle_cancels_a_job_that_was_left_to_the_relay(shop, key):
    shop.cluster.deployment.on_commit._paused_until = math.inf
    job = shop.commit(shop.tools.ship, key=key)
    assert (shop.cluster.job_count(), job.cancel().state) == (0, "cancelled")
    shop.relay()
    assert (shop.cluster.job_count(), job.info().state, shop.rows()) == (1, "cancelled", [])


def test_an_erasure_takes_the_customers_rows_and_their_files(shop, key, monkeypatch):
    monkeypatch.setattr(visiting, "ROWS_AT_ONCE", 2)
    app, ann = shop.cluster.app, {"customer": "ann"}
    file = app.upload(b"ann's invoice")
    waiting = [
        shop.commit_and_die(shop.tools.ship.options(tags=ann), key=key),
        shop.commit_and_die(shop.tools.read.options(tags=ann), file=file),
    ]
    admitted = shop.commit_and_die(shop.tools.ship.options(tags=ann), key=key)
    shop.jobs.submit(relay.request_of(shop.jobs, admitted)).cancel()
    bobs = shop.commit_and_die(shop.tools.ship.options(tags={"customer": "bob"}), key=key)
    acmes = shop.commit_and_die(shop.tools.ship.options(tags=ann, tenant="acme"), key=key)
    erase = partial(app.erase, tags=ann, tenant="default")

    assert (erase(cancel=True, dry_run=True).tools, len(shop.rows())) == ({"ship": 2, "read": 1}, 5)
    done = erase()
    assert (done.jobs, {each.id for each in done.refused}) == (1, {row.job for row in waiting})
    assert shop.rows() == [*waiting, bobs, acmes]
    done = erase(cancel=True)
    assert (done.jobs, done.cancelled, done.files, done.refused, shop.rows()) == (2, 2, 1, [], [bobs, acmes])
    assert shop.cluster.deployment.files.of("default").lacks(file.sha256)

    with pytest.raises(JobsealError, match="waits in the outbox"):
        app.job(bobs.job).erase()
    assert app.job(bobs.job).erase(cancel=True).jobs == app.erase(tenant="acme", cancel=True).jobs == 1
    assert (shop.rows(), shop.cluster.job_count()) == ([], 1)


def test_an_erasure_takes_only_the_rows_that_its_dry_run_showed(shop, key):
    ship, eraser = shop.tools.ship.options(tags={"customer": "ann"}), shop.jobs.eraser
    _, admitted_since = (shop.commit_and_die(ship, key=key) for _ in range(2))
    asked = {"tag": ["customer:ann"], "cancel": True}
    shown = eraser.piece(Selection(**asked, dry_run=True), None, TRUSTED).shown
    later = shop.commit_and_die(ship, key=key)
    shop.jobs.submit(relay.request_of(shop.jobs, admitted_since))
    done = eraser.piece(Selection(**asked, only=shown), None, TRUSTED)
    assert (done.jobs, [each.id for each in done.refused], shop.rows()) == (1, [admitted_since.job], [later])


def test_the_deploy_check_judges_the_rows(shop, key):
    kept = shop.commit_and_die(shop.tools.ship.options(delay=60, priority=3, tags={"a": "b"}), key=key)
    renamed = shop.commit_and_die(shop.tools.bill, customer=key, order=1)
    dropped = shop.commit_and_die(shop.tools.rename, customer=key, name="Ann")
    new = App(shop.app, **shop.cluster.deployment.keywords)

    @new.tool(effect="write")
    def ship(key: str, order: int = 0, express: bool = False) -> int: ...

    @new.tool(effect="write")
    def invoice(order: int) -> None: ...

    invoice.migrate(tool="bill")(lambda old: {"order": old["order"]})
    found = in_the_outbox(shop.app, shop.tools.outbox, new.deployment.admission)
    assert {each.id: each.verdict for each in found} == {
        kept.job: "runs",
        renamed.job: "migrates",
        dropped.job: "stranded",
    }


def test_a_late_row_keeps_its_place_under_an_ordered_limit(shop, key):
    shop.commit_and_die(shop.tools.bill, customer=key, order=0)
    later = [shop.commit(shop.tools.bill, customer=key, order=order) for order in (1, 2)]
    assert shop.commit(shop.tools.bill, customer="another", order=0).info().state == "queued"
    assert shop.cluster.job_count() == 1
    with pytest.raises(JobsealError, match="waits for its turn") as waiting:
        later[0].info()
    assert waiting.value.retryable
    shop.relay()
    shop.cluster.worker()
    later[-1].result(60)
    assert [effect.order for effect in shop.cluster.effects("billed", key)] == [0, 1, 2]


def test_a_late_row_never_undoes_a_newer_debounced_input(shop, key):
    old = shop.commit_and_die(shop.tools.rename, customer=key, name="old")
    new = shop.commit(shop.tools.rename, customer=key, name="new")
    shop.relay()
    shop.jobs.submit(relay.request_of(shop.jobs, old))  # by a second relay, which had read the row too
    assert (new.info().state, new.info().input["name"], shop.rows()) == ("scheduled", "new", [])


def test_a_delay_counts_from_the_call(shop, key):
    row = shop.commit_and_die(shop.tools.ship.options(delay=3600), key=key)
    shop.table.update(replace(row, created=row.created - 3600_000))
    shop.relay()
    assert shop.cluster.app.job(row.job).info().state == "queued"


def test_a_refused_row_holds_up_no_other_and_is_reported_once(shop, key, caplog):
    shop.tools.ship.options(idempotency_key=key).submit(key, 1)
    refused = shop.commit(shop.tools.ship.options(idempotency_key=key), key=key, order=2)
    damaged = shop.commit_and_die(shop.tools.ship, key=key)
    shop.table.update(replace(damaged, snapshot=damaged.snapshot[:-1]))
    shop.commit_and_die(shop.tools.ship, key=key)
    shop.relay()
    shop.relay()
    assert shop.cluster.job_count() == 2
    assert [(row.job, row.tries, row.error.partition(":")[0]) for row in shop.rows()] == [
        (refused.id, 2, "idempotency_mismatch"),
        (damaged.job, 2, "snapshot_invalid"),
    ]
    assert [record.args[0] for record in caplog.records if record.levelno == logging.ERROR] == [refused.id, damaged.job]


def test_a_row_waits_for_room_in_the_backlog(new_shop, key):
    shop = new_shop(max_backlog=1)
    first, second = (shop.commit(shop.tools.ship, key=key) for _ in range(2))
    shop.relay()
    assert [row.job for row in shop.rows()] == [second.id]
    first.cancel()
    shop.relay()
    assert (second.info().state, shop.rows()) == ("queued", [])


def test_an_expired_row_waits_for_a_person_unless_its_job_is_known(new_shop, key):
    shop = new_shop(snapshot_ttl=0.001)
    row = shop.commit_and_die(shop.tools.ship, key=key)
    until(lambda: time.time() * 1000 > row.created + 10)
    shop.relay()
    (waiting,) = shop.rows()
    assert (waiting.error.partition(":")[0], shop.cluster.job_count()) == ("snapshot_expired", 0)

    shop.jobs.admission.settings = shop.jobs.settings.model_copy(update={"snapshot_ttl": 3600})
    assert relay.renew(shop.jobs, shop.table, waiting) == row.job
    with shop.session() as session:  # the expired row again, as a restored backup would bring it
        session.execute(shop.tools.outbox.table.insert().values(vars(row)))
        session.commit()
    shop.relay()
    assert (shop.cluster.job_count(), shop.rows()) == (1, [])


@pytest.mark.lengthy
def test_a_row_that_outlives_its_jobs_retention_does_not_run_again(new_shop, key):
    shop = new_shop(retention=5)
    shop.cluster.worker()
    row = shop.commit_and_die(shop.tools.ship, key=key)
    shop.jobs.submit(relay.request_of(shop.jobs, row)).result(60)
    shop.table.update(replace(row, due=2**60))
    shop.tools.ship.submit("another").result(60)
    shop.cluster.start("scheduler")
    until(lambda: shop.cluster.job_count() == 1, 60)
    shop.relay()
    assert (shop.cluster.app.job(row.job).info().state, shop.rows()) == ("succeeded", [])
    assert len(shop.cluster.effects("shipped", key)) == 1


def test_a_row_whose_job_has_moved_to_the_history_does_not_run_again(new_shop, key, tmp_path):
    shop = new_shop(database_url=f"sqlite:///{tmp_path}/history.db")
    shop.cluster.worker()
    row = shop.commit_and_die(shop.tools.ship, key=key)
    shop.jobs.submit(relay.request_of(shop.jobs, row)).result(60)
    move(shop.cluster)
    shop.relay()
    assert (shop.cluster.app.job(row.job).info().attempt, shop.rows()) == (1, [])
    assert shop.cluster.app.job(row.job).info().state == "succeeded"
    assert len(shop.cluster.effects("shipped", key)) == 1


def test_a_scoped_session_with_binds(shop, key):
    session = scoped_session(sessionmaker(binds={shop.tools.outbox.table: shop.engine}))
    job = shop.tools.ship.using(session).submit_on_commit(key)
    session.commit()
    assert (job.info().state, shop.rows()) == ("queued", [])


@pytest.mark.processes
def test_the_commands(shop, key):
    row = shop.commit_and_die(shop.tools.ship, key=key)
    assert re.search(f"{row.job} +ship .*Not yet tried", shop.cluster.command("outbox", "list").stdout)
    assert json.loads(shop.cluster.command("deploy", "check", "--json").stdout)["runs"] == 1
    assert shop.cluster.command("outbox", "admit", row.job).stdout == f"{row.job}\n"
    assert (shop.cluster.job_count(), shop.rows()) == (1, [])
    shop.tools.outbox.table.drop(shop.engine)
    assert "no such table: jobseal_outbox. [storage_unavailable]" in shop.cluster.command("outbox", "list").stderr
    checked = shop.cluster.command("deploy", "check", "--json")
    assert (json.loads(checked.stdout)["runs"], "outbox were not checked" in checked.stderr) == (1, True)
    assert (checked.returncode, shop.cluster.command("deploy", "check", "--skip-outbox").returncode) == (6, 0)


def test_a_rows_files_are_kept_while_it_waits(shop):
    file = shop.cluster.app.upload(b"an invoice")
    shop.commit_and_die(shop.tools.read, file=file)
    (ends,) = pins.read(shop.cluster.deployment.files.blobs, f"default/{file.sha256[:2]}").values()
    assert ends[-1] > time.time() + shop.jobs.settings.snapshot_ttl - 60


def test_mistakes_are_refused_at_the_call(shop, key, tmp_path):
    ship = shop.tools.ship
    with shop.session() as session:
        with pytest.raises(JobsealError, match="order"):
            ship.using(session).submit_on_commit(key, "seven")
        with pytest.raises(JobsealError) as blocked:
            ship.using(session).options(mode="read_only").submit_on_commit(key)
        assert blocked.value.code == "blocked"
        with pytest.raises(TypeError, match="would not wait for the commit"):
            ship.using(session).submit(key)
        with pytest.raises(TypeError, match="Name the session"):
            ship.submit_on_commit(key)
        session.commit()
    with pytest.raises(JobsealError, match="no relay would look"):
        ship.using(Session(sa.create_engine(f"sqlite:///{tmp_path}/other.db"))).submit_on_commit(key)
    assert (shop.cluster.job_count(), shop.rows()) == (0, [])

    @App("plain").tool(effect="read")
    def plain() -> None: ...

    with pytest.raises(JobsealError, match="has no outbox"):
        plain.submit_on_commit()


def test_a_unit_test_captures_the_job_whatever_its_database(shop, key):
    with sa.create_engine("sqlite://").connect() as connection, connection.begin():
        shop.tools.Base.metadata.create_all(connection)
        with testing.capture(shop.cluster.app) as jobs, Session(connection) as session:
            shop.tools.ship.using(session).submit_on_commit(key, 7)
            assert jobs == []
            session.commit()
    assert [job.input["order"] for job in jobs] == [7]


@pytest.mark.parametrize(
    ("how", "state", "said", "orders"),
    [
        ("in a transaction", "failed", "inside a transaction of SQLAlchemy", []),
        ("flushed", "needs_review", "writes that are not committed", []),
        ("added", "needs_review", "writes that are not committed", []),
        ("committed", "succeeded", "", [1, 2, 3]),
    ],
)
def test_a_step_must_commit_its_own_writes(shop, how, state, said, orders):
    job = testing.execute(shop.tools.orders, {"how": how}).job
    assert job.state == state
    assert said in (job.error.message if job.error else "")
    with Session(shop.engine) as session:
        assert session.scalars(sa.select(shop.tools.Order.id)).all() == orders
