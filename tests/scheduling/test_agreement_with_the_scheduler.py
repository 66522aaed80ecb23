from tests.support.differential import compare


def test_verdicts_and_counts_match_the_stock_scheduler_on_random_clusters(cluster):
    results = compare(cluster.sandbox, cluster.namespace, range(80))

    assert [each for each in results if not each.agrees] == []
    fitting = [each for each in results if each.observed["pods"]]
    assert 20 < len(fitting) < 70, "the cases should go both ways"
