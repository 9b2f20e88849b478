import gzip
from pathlib import Path

import pytest

from dryserve.errors import InputError
from dryserve.textfile import bounded_lines, open_text, read_text


def test_the_size_limit_counts_the_text_and_not_the_compressed_file(tmp_path: Path) -> None:
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(b"x" * 3_000_000))
    assert read_text(path, 3_000_000) == "x" * 3_000_000
    with pytest.raises(InputError, match=r"a\.gz is too large: the limit is 2,999,999 characters"):
        read_text(path, 2_999_999)


def test_a_line_may_reach_the_limit_and_not_pass_it(tmp_path: Path) -> None:
    path = tmp_path / "a.csv"
    path.write_bytes(b"abc\r\n\r\nabcd\r\nabcd")
    with open_text(path) as file:
        assert list(bounded_lines(file, path, 4)) == ["abc\n", "\n", "abcd\n", "abcd"]
    with open_text(path) as file, pytest.raises(InputError, match="line 3 is too long"):
        list(bounded_lines(file, path, 3))
