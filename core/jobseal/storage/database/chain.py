"""The chain: a sealed tree of hashes, which vouches for every record in the database as it now stands.

A leaf has the digests of the records with 64 neighbouring numbers, each node above has the hashes of up to 64 nodes,
and the head has the root's hash, with a seal. So a record can be replaced or removed without a trace of its content,
and only the head's seal has to verify, which lets an old secret be dropped.

A writer checks what it builds on. What it finds wrong goes into the head as a note, so that its new seal hides nothing.
"""

import hashlib
import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import delete, select

from jobseal.storage.database.engine import Session
from jobseal.storage.database.tables import chain_heads, chain_nodes

BITS = 6
MARKS = 1 << 47  # above every record's number. Marks are entries that stand for no record, such as a noted head.
ROOT = 1
_LEAVES = 1 << 42  # the first leaf. The parent of the node `n` is `n >> BITS`.
_NOTES = 20

Node = dict[str, str]


class Key(NamedTuple):
    seq: int
    id: str

    @property
    def leaf(self) -> int:
        return _LEAVES + (self.seq >> BITS) % _LEAVES


class Head(NamedTuple):
    number: int  # how many times the records have changed
    root: str
    notes: list[tuple[int, str]]  # what writers found wrong, each with the number of the head that they then wrote

    @property
    def sealed(self) -> bool:
        return all(at <= self.number for at, _ in self.notes)


def digest(content: bytes) -> str:
    return b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def head(db: Session) -> Head:
    """If its seal does not verify, its last note says so."""
    row = db.execute(select(chain_heads).where(chain_heads.c.app == db.app)).first()
    if row is None:
        return Head(0, "", [])
    sealed = db.sealer.verify("chain", row.head, row.seal)
    try:
        number, root, notes = json.loads(row.head)
        found = Head(int(number), str(root), [(int(at), str(note)) for at, note in notes])
    except (ValueError, TypeError):
        found = Head(0, "", [])
    if not sealed:
        found.notes.append((found.number + 1, "The chain's head was rewritten, or sealed with an unknown secret."))
    return found


def change(
    db: Session, added: dict[Key, str], removed: dict[Key, str] | None = None, notes: Iterable[str] = ()
) -> None:
    """Add and remove digests. A removed record's digest must be the one that the chain has."""
    removed, before = removed or {}, head(db)
    if not (added or removed or notes):
        return
    problems = list(notes)
    nodes = _paths(db, before, {key.leaf for key in (*added, *removed)}, problems)
    for key, expected in removed.items():
        if nodes[key.leaf].pop(key.id, None) != expected:
            problems.append(f"Record {key.id} had been edited or added by the time that it was replaced or removed.")
    for key, value in added.items():
        nodes[key.leaf][key.id] = value
    number = before.number + any(key.seq < MARKS for key in (*added, *removed))
    noted = [(at, note) for at, note in before.notes if note not in problems]
    noted += [(before.number + 1, note) for note in dict.fromkeys(problems)]
    number = max([number, *(at for at, _ in noted)])
    _write_head(db, Head(number, _write_nodes(db, nodes) if nodes else before.root, noted[-_NOTES:]))


def reseal(db: Session) -> None:
    """Put the head under the current secret, even if nothing changes."""
    if (current := head(db)).root:
        _write_head(db, current._replace(number=current.number + (not current.sealed)))


def mark(number: int, kind: str) -> Key:
    return Key(MARKS + number, f"{kind} {number}")


def entry(db: Session, key: Key) -> str | None:
    """A key's digest, if the chain vouches for it."""
    problems: list[str] = []
    found = _paths(db, head(db), {key.leaf}, problems)[key.leaf].get(key.id)
    return None if problems else found


def leaves(db: Session, top: Head, problems: list[str]) -> Iterator[tuple[int, Node]]:
    """Every leaf in order, with the lowest number that it covers. Each is checked against the nodes above it."""

    def below(hashes: dict[int, str]) -> Iterator[tuple[int, Node]]:
        stored = _read(db, hashes)
        for place, expected in sorted(hashes.items()):
            node = _checked(stored.get(place), expected, problems)
            if place >= _LEAVES:
                yield (place - _LEAVES) << BITS, node
            else:
                yield from below({(place << BITS) + n: node[str(n)] for n in range(1 << BITS) if str(n) in node})

    return below({ROOT: top.root})


def _paths(db: Session, top: Head, leaves: set[int], problems: list[str]) -> dict[int, Node]:
    """The nodes from the root down to these leaves."""
    places = {leaf >> shift for leaf in leaves for shift in range(0, _LEAVES.bit_length(), BITS)}
    stored, nodes = _read(db, places), defaultdict[int, Node](dict)
    for place in sorted(places):
        expected = top.root if place == ROOT else nodes[place >> BITS].get(_slot(place), "")
        nodes[place] = _checked(stored.get(place), expected, problems)
    return nodes


def _checked(text: str | None, expected: str, problems: list[str]) -> Node:
    if (digest(text.encode()) if text else "") != expected:
        problems.append("A part of the chain was edited or is missing.")
    try:
        return {name: str(value) for name, value in from_json(text or "{}", cache_strings=False).items()}
    except (ValueError, AttributeError):
        return {}


def _read(db: Session, places: Iterable[int]) -> dict[int, str]:
    wanted = (chain_nodes.c.app == db.app) & chain_nodes.c.place.in_(list(places))
    return {row.place: row.node for row in db.execute(select(chain_nodes).where(wanted))}


def _write_nodes(db: Session, nodes: dict[int, Node]) -> str:
    """Returns the root's hash. A node that has become empty goes, so the chain does not grow with what has expired."""
    rows, hashed = [], ""
    for place in sorted(nodes, reverse=True):
        hashed = ""
        if nodes[place] or place == ROOT:
            hashed = digest(text := to_json(nodes[place]))
            rows.append({"app": db.app, "place": place, "node": text.decode()})
        if place != ROOT:
            nodes[place >> BITS].pop(_slot(place), None)
            nodes[place >> BITS] |= {_slot(place): hashed} if hashed else {}
    db.execute(delete(chain_nodes).where(chain_nodes.c.app == db.app, chain_nodes.c.place.in_(list(nodes))))
    db.connection.execute(chain_nodes.insert(), rows)
    return hashed


def _write_head(db: Session, new: Head) -> None:
    values = {"head": (text := json.dumps(new)), "seal": db.sealer.seal("chain", text)}
    insert = db.insert(chain_heads).values(app=db.app, **values)
    db.execute(insert.on_conflict_do_update(index_elements=["app"], set_=values))


def _slot(place: int) -> str:
    return str(place % (1 << BITS))
