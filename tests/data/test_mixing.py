import numpy as np

from wayfan.data.mixing import deal


def test_each_source_gets_its_share_and_counts_its_own_positions_with_no_gap():
    batches = [list(deal(positions, [5, 2, 3])) for positions in np.arange(1000).reshape(-1, 20)]
    for own, share in zip(zip(*batches, strict=True), (10, 4, 6), strict=True):
        assert all(abs(len(part) - share) <= 1 for part in own)
        assert np.concatenate(own).tolist() == list(range(50 * share))
