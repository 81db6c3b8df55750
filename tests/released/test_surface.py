from tests.released import surface


def test_nothing_that_was_released_is_gone():
    assert surface.missing(surface.pinned(), surface.current()) == {}


def test_nothing_becomes_public_by_accident():
    assert surface.missing(surface.current(), surface.pinned()) == {}, "If meant: python -m tests.released.surface"
