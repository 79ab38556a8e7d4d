import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.runtime.shards import Shard, check_complete, select


@given(st.lists(st.floats(0, 100), min_size=1), st.integers(1, 7))
def test_shards_share_all_the_work_evenly(durations, count):
    parts = [select(range(len(durations)), Shard(i + 1, count), durations.__getitem__) for i in range(count)]
    assert sorted(item for part in parts for item in part) == list(range(len(durations)))
    loads = [sum(durations[item] for item in part) for part in parts]
    assert max(loads) - min(loads) <= max(durations) + 1e-9


def test_a_missing_or_repeated_shard_is_an_error():
    two_corpora = [("f", Shard(index, 2, whole)) for whole in "ab" for index in (1, 2)]
    check_complete([*two_corpora, ("g", None)])
    with pytest.raises(SepcliError, match="missing shard 2/2"):
        check_complete(two_corpora[:3])
    with pytest.raises(SepcliError, match="1/2 is repeated"):
        check_complete([*two_corpora, two_corpora[0]])
