import pytest

from scalesplit import ScaleSplitError
from scalesplit.memory import Budget


@pytest.mark.parametrize(
    ("size", "count"),
    [("2,5 GB", 2.5e9), (" 1.5GiB", 1.5 * 2**30), ("4G", 2**32), ("1e9", 1e9), (4096, 4096)],
)
def test_sizes_are_read_as_people_type_them(size, count):
    assert Budget(size).limit == count


@pytest.mark.parametrize("size", ["2,500 MB", "2 500 MB", "4 GiB each", "4 gigs", "-1GB", ""])
def test_an_unclear_size_is_refused(size):
    with pytest.raises(ScaleSplitError, match="is no size"):
        Budget(size)
