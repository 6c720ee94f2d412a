import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import sets

import wayfan
from wayfan.datasets.ethucy import CROWDED
from wayfan.datasets.ethucy.text import read_rows

# Constant velocity on all windows, and on those with two or more pedestrians: the count, ADE and FDE
KNOWN = {
    "eth": [(364, 1.0755, 2.2819), (181, 0.9954, 2.2344)],
    "hotel": [(1197, 0.3194, 0.6142), (1053, 0.3227, 0.6169)],
    "univ": [(24334, 0.5242, 1.1651), (24334, 0.5242, 1.1651)],
    "zara1": [(2356, 0.4272, 0.9524), (2253, 0.4313, 0.9604)],
    "zara2": [(5910, 0.3239, 0.7244), (5833, 0.3257, 0.7284)],
}
# Its joint minADE and minFDE, by the code of Joint Metrics Matter
JOINT = {"eth": (1.1157, 2.3034), "hotel": (0.3110, 0.6063), "univ": (0.5413, 1.2054)}
JOINT |= {"zara1": (0.4114, 0.9246), "zara2": (0.3175, 0.7203)}
CUTS = {"biwi_hotel": 14400, "students001": 3550, "students003": 4320, "crowds_zara01": 7110, "crowds_zara02": 8420}
CUTS |= {"crowds_zara03": 6030, "uni_examples": 5940}


def split_of(root, split, **keys):
    return wayfan.open_split(wayfan.load_experiment("ethucy", root, {"data_params": keys}), split)


@pytest.mark.parametrize("site", KNOWN)
def test_constant_velocity_gives_the_known_figures(cli, real_data, site):
    data = real_data / "ethucy"
    cli("train", "ethucy", "--data", data, *sets(data={"site": site}, model={"model_type": "constant_velocity"}))
    printed = cli("predict", "ethucy", "--split", "test").out
    scores = json.loads(cli("score", "submissions/ethucy.csv", data, "--json").out)
    found = [(own["samples"], own["min_ade"], own["min_fde"]) for own in (scores, scores["subsets"][CROWDED])]
    np.testing.assert_allclose(found, KNOWN[site], atol=5e-5)
    np.testing.assert_allclose((scores["joint_min_ade"], scores["joint_min_fde"]), JOINT[site], atol=5e-5)
    assert scores["collision_rule"] == {"metres": 0.2, "between_steps": True}
    assert f"on {KNOWN[site][0][0]:,} samples" in printed
    assert len(split_of(data, "test", site=site, min_pedestrians=2)) == KNOWN[site][1][0]
    assert "is valid" in cli("check", "submissions/ethucy.csv", "--data", data).out


def test_a_pre_split_copy_gives_the_samples_of_the_whole_files(real_data):
    for split in ("train", "val", "test"):
        Path("copy/eth", split).mkdir(parents=True)
    shutil.copy(real_data / "ethucy/biwi_eth.txt", "copy/eth/test")
    for name, cut in CUTS.items():
        rows = pd.read_csv(real_data / f"ethucy/{name}.txt", sep="\t", header=None, dtype={2: str, 3: str})
        for split, own in (("train", rows[0] < cut), ("val", rows[0] >= cut)):
            rows[own].to_csv(f"copy/eth/{split}/{name}_{split}.txt", sep="\t", header=False, index=False)
    for split in ("train", "val", "test"):
        both = (split_of(root, split) for root in (real_data / "ethucy", "copy"))
        whole, cut = (own.batch(np.arange(len(own)), []) for own in both)
        assert sorted(zip(whole.timestamp, *whole.origin.T, strict=True)) == sorted(
            zip(cut.timestamp, *cut.origin.T, strict=True)
        )


def test_a_missing_file_is_named(cli):
    Path("biwi_eth.txt").write_text("0 1 0 0")
    assert "lacks biwi_hotel.txt, students001.txt" in cli.fails("train", "ethucy", "--data", ".")


@pytest.mark.parametrize(
    "text", ["10\t1.0\t0.5\t2\n0 1 -1 3\n", "Walkers\r\n\r\n10;1;0,5;2\r\n0;1;-1;3\r\n0;1;-1;3", "1e1,1,.5,2\n0,1,-1,3"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(text, encoding):
    Path("walk.txt").write_bytes(text.encode(encoding))
    assert [column.tolist() for column in read_rows(Path("walk.txt"))] == [[0, 10], [1, 1], [[-1, 3], [0.5, 2]]]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("0 1 0 0\n10 1 1 1\n0 1 5 5", "lines 1 and 3: pedestrian 1 is in two places"),
        ("0 1 0 0\n6 1 1 1", "line 2: frames should step by 10"),
        ("0 1 0 0\n10 1 nan 1", "line 2"),
        ("0 1 0 0\n10 1 1", "line 2"),
        ("0 1 0 0\n1e12 1 1 1", "the limit"),
        ("", "has no lines"),
    ],
)
def test_bad_files_are_refused(text, fault):
    Path("walk.txt").write_text(text)
    with pytest.raises(wayfan.WayfanError, match=fault):
        read_rows(Path("walk.txt"))
