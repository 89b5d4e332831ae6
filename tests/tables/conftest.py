import itertools

import pytest

from edge_agent.core.errors import UserError
from edge_agent.tables.options import ReadOptions
from edge_agent.tables.read import read_table


@pytest.fixture
def read(tmp_path):
    """Save each text or bytes as a file, and read them as one table."""
    numbers = itertools.count()

    def read(*contents, **options):
        paths = [tmp_path / f"{next(numbers)}.csv" for _ in contents]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(paths, ReadOptions(**options))

    return read


@pytest.fixture
def refusal(read):
    def refusal(*contents, **options):
        with pytest.raises(UserError) as caught:
            read(*contents, **options)
        return str(caught.value)

    return refusal
