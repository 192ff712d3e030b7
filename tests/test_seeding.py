import itertools

from manipkit.core.seeding import seed_sequence


def test_the_published_sequence():
    seeds = list(itertools.islice(seed_sequence("pusht-wall05-contact2"), 3000))
    assert [*seeds[:3], seeds[99], seeds[2999]] == [437757, 914549, 903628, 935850, 728713]


def test_seeds_are_distinct_clear_of_evaluation_and_endless():
    seeds = list(itertools.islice(seed_sequence("any"), 500_002))
    assert len(set(seeds)) == len(seeds)
    assert 100_000 <= min(seeds) < max(seeds[:-2]) < 1_000_000
    assert seeds[-2:] == [1_000_000, 1_000_001]
