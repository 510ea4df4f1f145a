"""The arithmetic of scripts/benchmarks/pairs.py, which PYTHONPATH must lead to."""

import unittest

from pairs import Comparison, Slice, compare, cores_of, median_interval, rows


def steady(distance_ns: float, *figures: float) -> list[Slice]:
    return [Slice(figure, distance_ns, distance_ns) for figure in figures]


def table(contenders: dict[str, list[Slice]], *more_samples: str) -> list[str]:
    samples = [f"g/{field}\t{name}\t{value}\n" for name, slices in contenders.items()
               for each in slices for field, value in zip(Slice._fields, each)]
    return [" ".join(row) for row in rows([*more_samples, *samples], "g", "higher", [*contenders])]


class Pairs(unittest.TestCase):
    def test_a_pair_needs_four_like_distances(self) -> None:
        self.assertEqual(cores_of(Slice(1, 28, 35), Slice(1, 30, 41)), "near")
        self.assertEqual(cores_of(Slice(1, 150, 170), Slice(1, 160, 200)), "far")
        for distances in ((30, 30, 160, 160), (30, 160, 30, 30), (30, 30, 30, 160),
                          (70, 70, 90, 90), (10, 10, 30, 30)):
            self.assertIsNone(cores_of(Slice(1, *distances[:2]), Slice(1, *distances[2:])))

    def test_the_interval_has_the_ranks_of_the_sign_test(self) -> None:
        for count, ranks in ((0, None), (5, None), (6, (1, 6)), (8, (1, 8)), (9, (2, 8)),
                             (15, (4, 12)), (25, (8, 18)), (100, (40, 61))):
            self.assertEqual(median_interval([float(i) for i in range(count, 0, -1)]), ranks)

    def test_the_ratio_is_the_median_of_ratios_at_each_distance(self) -> None:
        ours = steady(30, 10, 40, 30, 999) + steady(160, 4, 8)
        theirs = steady(30, 5, 10, 60) + steady(160, 1, 8, 8)
        self.assertEqual(compare("x", ours, theirs, "higher"),
                         [Comparison("x", "near", 30, 10, 2, None, 3),
                          Comparison("x", "far", 6, 8, 0.75, None, 2)])
        self.assertEqual([each.ratio for each in compare("x", ours, theirs, "lower")], [0.5, 1.5])

    def test_the_better_tcp_is_chosen_at_each_distance(self) -> None:
        self.assertEqual(table({"tern": steady(30, *[90] * 6) + steady(160, *[30] * 6),
                                "rxd": steady(30, 45, 60, 90, 90, 100, 180) + steady(160, 3),
                                "cubic": steady(30, *[100] * 6) + steady(160, *[10] * 6),
                                "bbr": steady(30, *[60] * 6) + steady(160, *[20] * 6)}),
                         ["cubic near 90.0 100 0.90 0.90-0.90 6 SLOWER",
                          "bbr far 30.0 20.0 1.50 1.50-1.50 6 faster",
                          "rxd near 90.0 90.0 1.00 0.50-2.00 6 level",
                          "rxd far 30.0 3.00 10.0 - 1 too few pairs"])

    def test_a_better_tcp_with_few_pairs_gives_no_verdict(self) -> None:
        ours, cubic = steady(30, *[100] * 6), steady(30, *[10] * 6)
        self.assertEqual(table({"tern": ours, "cubic": cubic, "bbr": steady(30, *[200] * 5)}),
                         ["bbr near 100 200 0.50 - 5 too few pairs"])
        self.assertEqual(table({"tern": ours, "cubic": cubic, "bbr": steady(160, 200)}),
                         ["cubic near 100 10.0 10.0 - 6 too few pairs"])

    def test_few_pairs_and_failures_are_shown(self) -> None:
        self.assertEqual(table({"tern": steady(30, 2, 2), "bbr": steady(30, 1), "rxd": []},
                               "g/failed\trxd\t1\n", "g2/failed\tbbr\t1\n"),
                         ["bbr near 2.00 1.00 2.00 - 1 too few pairs",
                          "rxd - - - - - 0 too few pairs", "rxd - - - - - - FAILED"])


if __name__ == "__main__":
    unittest.main()
