import itertools

from hypothesis import given
from hypothesis import strategies as st

from manipkit.runtime.seeding import NUM_EVALUATION_SEEDS, default_seed_space, seed_sequence


def first_seeds(text, count, space=None):
    return list(itertools.islice(seed_sequence(text, space or default_seed_space(text)), count))


def test_the_reference_dataset_keeps_its_published_seeds():
    seeds = first_seeds("pusht-wall05-contact2", 3000)
    assert [*seeds[:3], seeds[99], seeds[2999]] == [437757, 914549, 903628, 935850, 728713]


def test_published_seeds_are_distinct_clear_of_evaluation_and_endless():
    seeds = first_seeds("any", 500_002, "published")
    assert len(set(seeds)) == len(seeds)
    assert 100_000 <= min(seeds) < max(seeds[:-2]) < 1_000_000
    assert seeds[-2:] == [1_000_000, 1_000_001]


def test_ten_large_sets_share_no_seed():
    assert len({seed for number in range(10) for seed in first_seeds(f"set {number}", 100_000)}) == 1_000_000


@given(st.text(), st.sampled_from([("52-bit", 2**53), ("31-bit", 2**31)]))
def test_seeds_fit_their_space_and_survive_a_float(text, space_and_limit):
    space, limit = space_and_limit
    for seed in first_seeds(text, 3, space):
        assert NUM_EVALUATION_SEEDS <= seed < limit
        assert int(float(seed)) == seed
