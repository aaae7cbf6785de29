from tests.support.flow import run_burst


def test_a_burst_on_three_equally_quick_clusters_runs_each_job_once(team):
    """`make bench` does the same with 200."""
    writes = run_burst(team, 50)
    assert writes["workers: patch jobs"] == 1
