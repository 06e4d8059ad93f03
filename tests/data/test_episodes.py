import collections
import dataclasses

import numpy as np
import pytest
import scipy.io
from PIL import Image

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.episodes import FOLDS, EpisodeSampler, Sampling, class_areas, denet_sampling, read_union
from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.errors import UserError

DATASET = shapes_dataset(40, 64, seed=0)
AREAS = np.array([[(e.read_label_map() == value).sum() for value in (1, 2, 3, 4)] for e in DATASET.examples])


def draw(sampling, count=300, *, shots=2, seed=0, shuffle=False):
    episodes = EpisodeSampler(DATASET, AREAS, [0, 1, 3], sampling, shots=shots, seed=seed).episodes(shuffle=shuffle)
    return [episodes[index] for index in range(count)]


def test_areas_are_those_of_the_label_maps_where_masks_overlap():
    rng, examples = np.random.default_rng(0), []
    for count in range(8):
        masks, labels = rng.random((count, 9, 7)) < 0.4, rng.integers(3, size=count)
        example = Example.from_arrays(np.zeros((9, 7)), masks=masks, labels=labels)
        examples.append(dataclasses.replace(example, ignored=rng.random(count) < 0.2, voids=example.masks[4:5]))
    expected = [[(example.read_label_map() == value).sum() for value in (1, 2, 3)] for example in examples]
    np.testing.assert_array_equal(class_areas(Dataset.from_examples(examples, ["a", "b", "c"])), expected)


def test_folds():
    assert FOLDS["pascal-2"] == ("diningtable", "dog", "horse", "motorbike", "person")
    assert FOLDS["coco-3"][:3] == ("motorcycle", "truck", "stop sign") and FOLDS["coco-3"][-1] == "toothbrush"
    assert len({name for fold, names in FOLDS.items() if "coco" in fold for name in names}) == 80


def test_pfenet_cycles_through_the_images_and_asks_for_any_class_in_them():
    episodes, pooled = draw(Sampling(least_pixels=300)), np.flatnonzero((AREAS[:, [0, 1, 3]] >= 300).any(1))
    assert [episode.query for episode in episodes] == np.resize(pooled, 300).tolist()
    assert 0 < min(AREAS[episode.query, episode.label] for episode in episodes) < 300
    assert {episode.label for episode in episodes} == {0, 1, 3}
    for episode in episodes:
        assert len({episode.query, *episode.supports}) == 3
        assert (AREAS[list(episode.supports), episode.label] >= 300).all()


def test_denet_balances_the_classes_and_keeps_images_with_one():
    episodes = draw(denet_sampling("pascal-0", one_class=True))
    assert collections.Counter(episode.label for episode in episodes) == {0: 100, 1: 100, 3: 100}
    for episode in episodes:
        for image in (episode.query, *episode.supports):
            assert [label for label in (0, 1, 3) if AREAS[image, label] >= 0.02 * 64**2] == [episode.label]


def test_a_share_of_the_queries_can_lack_the_class():
    episodes = draw(Sampling(least_pixels=1, by="class", absent_share=0.3))
    assert np.mean([AREAS[episode.query, episode.label] == 0 for episode in episodes]) == pytest.approx(0.3, abs=0.08)


def test_episodes_follow_from_the_seed():
    first, again, other = (draw(Sampling(least_pixels=1), 30, seed=seed, shuffle=True) for seed in (5, 5, 6))
    assert first == again != other


def test_a_small_pool_is_topped_up_with_the_largest_masks():
    for episode in draw(Sampling(least_pixels=10_000, top_up=True, by="class"), 6):
        assert sorted(AREAS[[episode.query, *episode.supports], episode.label]) == sorted(AREAS[:, episode.label])[-3:]


def test_too_few_images_are_refused():
    with pytest.raises(UserError, match="in 41 images"):
        draw(Sampling(least_pixels=1), shots=40)


def test_voc_and_sbd_are_joined_with_vocs_masks_winning(tmp_path):
    for folder in ("voc/JPEGImages", "voc/SegmentationClass", "sbd/img", "sbd/inst", "sbd/cls"):
        (tmp_path / folder).mkdir(parents=True)
    photo, half = Image.new("RGB", (8, 6)), np.tile(np.arange(8) < 4, (6, 1)).astype(np.uint8)
    for stem in "ab":
        photo.save(tmp_path / f"voc/JPEGImages/{stem}.jpg")
        Image.fromarray(3 * half).save(tmp_path / f"voc/SegmentationClass/{stem}.png")
    for stem in "bcd":
        photo.save(tmp_path / f"sbd/img/{stem}.jpg")
        scipy.io.savemat(tmp_path / f"sbd/inst/{stem}.mat", {"GTinst": {"Segmentation": half, "Categories": [[7]]}})
        scipy.io.savemat(tmp_path / f"sbd/cls/{stem}.mat", {"GTcls": {"Segmentation": 7 * half}})
    for name, stems in {"voc/train.txt": "ab", "sbd/train.txt": "bcd", "sbd/val.txt": "d"}.items():
        (tmp_path / name).write_text("\n".join(stems))
    *sources, excluded = (str(tmp_path / name) for name in ("voc/train.txt", "sbd/train.txt", "sbd/val.txt"))
    joined = read_union(sources, excluded=[excluded])
    assert {e.name: e.read_label_map().max() for e in joined.examples} == {"a.jpg": 3, "b.jpg": 3, "c.jpg": 7}
