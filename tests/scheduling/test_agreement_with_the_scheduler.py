from tests.support.differential import compare


def test_verdicts_counts_and_pins_match_the_stock_scheduler_on_random_clusters(cluster, seed):
    seeds = range(100 * seed, 100 * seed + 100)
    results = compare(cluster.sandbox, cluster.namespace, cluster.add_namespace(), seeds)

    assert [(each.case.name, each) for each in results if not each.agrees] == []
    assert 15 < sum(bool(each.observed["pods"]) for each in results) < 85, "both ways are tried"
    assert sum("allowed with no pin" in each.observed for each in results) > 5
