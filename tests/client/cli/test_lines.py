import tracemalloc

import pytest

from quorumq.client.cli.lines import LineSplitter


def test_lines_are_the_same_wherever_the_chunks_end():
    stream, splitter = "\ufeffé\r\n\r\nb\rc".encode(), LineSplitter()
    chunks = [*(bytes([byte]) for byte in stream), b""]
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    assert lines == [(1, "é", None), (3, "b\rc", None)]


def test_an_endless_line_takes_bounded_memory():
    splitter, chunk = LineSplitter(), b"x" * 65_536
    tracemalloc.start()
    for _ in range(1000):
        splitter.feed(chunk)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8_000_000
    too_long, after = splitter.feed(b"\nafter\n")
    assert ("longer" in too_long.problem, after.text) == (True, "after")


def test_utf_16_is_refused_as_a_whole():
    with pytest.raises(UnicodeError, match="UTF-16"):
        LineSplitter().feed("one\ntwo\n".encode("utf-16"))
