import os
import time

import joblib
import pytest

import ringmr
import ringmr.joblib
from support.interfaces import eventually


def test_parallel_runs_on_the_ring_and_raises_a_calls_own_error(ring):
    with joblib.parallel_config(backend="ringmr", ring=ring):
        done = joblib.Parallel()(joblib.delayed(lambda n: (n * n, os.getpid()))(n) for n in range(40))
        assert [square for square, pid in done if pid != os.getpid()] == [n * n for n in range(40)]
        with joblib.Parallel(return_as="generator_unordered") as parallel:
            with pytest.raises(ValueError, match="invalid literal"):
                list(parallel(map(joblib.delayed(int), "12x4")))
            assert sorted(parallel(map(joblib.delayed(int), "312"))) == [1, 2, 3]


@pytest.mark.slow
def test_a_grid_search_survives_the_death_of_a_node_that_is_fitting(tmp_path):
    import psutil
    from sklearn.datasets import make_classification
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    features, labels = make_classification(2000, random_state=0)

    def scores(scoring):
        tree, grid = DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2, 3, 4]}
        search = GridSearchCV(tree, grid, cv=3, scoring=scoring, error_score="raise").fit(features, labels)
        return list(search.cv_results_["mean_test_score"]), search.best_params_

    with ringmr.local(3, workers=1) as ring:
        nodes = {node.pid for node in ring.nodes}

        def kill_own_node_once(tree, features, labels):
            if tree.max_depth == 3:
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return tree.score(features, labels)
                next(each for each in psutil.Process().parents() if each.pid in nodes).kill()
                time.sleep(5)
                os._exit(1)
            return tree.score(features, labels)

        with joblib.parallel_config(backend="ringmr"):
            found = scores(kill_own_node_once)
        eventually(lambda: sum(node.state == "alive" for node in ring.status().nodes) == 2)
    assert found == scores(None)
