"""Fitting what has happened into the model's window. The oldest results give way first, and can be read back."""

from collections.abc import Callable, Sequence

from jobseal.providers.chat import BYTES_A_TOKEN, tokens_in
from jobseal_agent.evidence import as_data
from jobseal_agent.results import WindowTooSmall
from jobseal_agent.state import Entry

READ_BACK = "read_history"
_SMALLEST = 100  # tokens, below which a result could not even be read in pieces


def fit(entries: Sequence[Entry], messages: Sequence[str], read: Callable[[str], str], room: int) -> tuple[str, bool]:
    """The history in at most `room` tokens, and whether any of it was left out. The user's messages are always kept."""
    said = {
        place: f"<user_message>\n{messages[entry.number]}\n</user_message>"
        for place, entry in enumerate(entries)
        if entry.kind == "message"
    }
    room -= sum(map(tokens_in, said.values()))
    if room < _SMALLEST:
        raise WindowTooSmall(f"The prompt needs about {_SMALLEST - room:,} tokens more than the model's window has.")

    others = [place for place in reversed(range(len(entries))) if place not in said]
    # A quarter is kept for the one-line forms of what no longer fits, if they need it.
    kept = min(room // 4, sum(tokens_in(_brief(entries[place])) for place in others))
    whole, most, compacted, compacting = room - kept, (room - kept) * 2 // 3, False, False
    for place in others:
        entry, text = entries[place], _brief(entries[place])
        if entry.kind == "result":
            full, cut = ("", True) if compacting else _full(entry, read(entry.key), most)
            compacting = compacting or tokens_in(full) > whole
            compacted |= cut or compacting
            if not compacting:
                text, whole = full, whole - tokens_in(full)
        room -= tokens_in(text) + 1
        if room < 20:
            said[-1], compacted = "<note>Earlier results and notes are left out.</note>", True
            break
        said[place] = text
    return "\n".join(text for _, text in sorted(said.items())), compacted


def _brief(entry: Entry) -> str:
    if entry.kind == "note":
        return f"<note>{as_data(entry.text)[1:-1]}</note>"
    return f'<tool_result number="{entry.number}" {entry.text} compacted="{entry.size} characters" />'


def _full(entry: Entry, text: str, most: int) -> tuple[str, bool]:
    start, head = entry.offset or 0, f'<tool_result number="{entry.number}" {entry.text}'
    size = max(60, (most - tokens_in(head) - 40) * BYTES_A_TOKEN)
    piece = text[start : start + size].encode()[:size].decode(errors="ignore")
    end = start + len(piece)
    if cut := start > 0 or end < len(text):
        head += f' offset="{start}" of="{len(text)}"' + (f' continues_at="{end}"' if end < len(text) else "")
    return f"{head}>\n{piece}\n</tool_result>", cut
