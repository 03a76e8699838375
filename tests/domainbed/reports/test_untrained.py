"""A model that has learned nothing is neither chosen by a tie nor hidden in an average."""

import domainbed
from domainbed.model_selection import METHODS
from tests.results import write_result


def test_the_loss_breaks_a_tie_in_leave_one_out_where_it_is_recorded():
    def chosen_step(losses):
        runs = {frozenset([0]): [{"step": step, "env0_in_acc": 0.5} for step in (0, 9)]}
        for other in (1, 2):
            runs[frozenset([0, other])] = [
                {"step": step, f"env{other}_in_acc": 1.0}
                | ({f"env{other}_out_loss": losses[step]} if losses else {})
                for step in (0, 9)
            ]
        return METHODS["leave_one_out"].score(runs, 0, [1, 2]).step

    assert chosen_step({0: 0.7, 9: 0.1}) == 9
    assert chosen_step(None) == 0


def test_an_average_over_domains_keeps_the_mark(tmp_path):
    for dataset in ("Mine", "Yours"):
        for env in range(3):
            folder = tmp_path / f"{dataset}{env}"
            failed = (dataset, env) == ("Yours", 1)
            write_result(folder, {"acc": 0.5}, env=env, learned_nothing=failed)
            results = folder / "results.jsonl"
            results.write_text(results.read_text().replace("Mine", dataset))
    cells = domainbed.collect_results(input_dir=tmp_path)
    marks = {c["domain"]: c["learned_nothing"] for c in cells if c["dataset"] == "Averages"}
    assert (marks["Mine"], marks["Yours"]) == (0, 1)
