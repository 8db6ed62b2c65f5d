"""An estimate is one more source of the same results, and every output says what it is."""

import json
import re

# It needs 526 MiB, and 100 for each of its first argument.
BLOCKS = "import sys\nkept = torch.empty(int(sys.argv[1]), 100 << 20, dtype=torch.uint8, device='cuda')"
TRAINING = """
    model = nn.Sequential(nn.Linear(4096, 8192, bias=False), nn.ReLU(), nn.Linear(8192, 4096, bias=False)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    for _ in range(2):
        model(torch.ones(64, 4096, device="cuda")).sum().backward()
        optimizer.step()
"""


def test_plan_report_and_compare_read_its_folder_and_never_call_it_measured(folder, root):
    folder.write(BLOCKS)
    folder.minvram("estimate --out small -- python3 job.py 10")
    folder.minvram("estimate --out large -- python3 job.py 200")
    for line in ["plan large --csv plan.csv", "report large", "compare small large"]:
        words = folder.minvram(line).words
        assert "Estimated with no GPU, and not measured: job. To settle it on a GPU: minvram find -- COMMAND" in words
        assert not re.search("(?<!not )measured", words), words
    assert "+19000" in words
    on_cards = {row["gpu"]: (row["verdict"], row["basis"]) for row in folder.rows("plan.csv")}
    assert (on_cards["t4"], on_cards["h100"]) == (("does_not_fit", "carried_over"), ("fits", "carried_over"))
    folder.minvram("report large --html page.html --markdown page.md")
    for page in ("page.html", "page.md"):
        assert "for job (estimated)" in (folder.path / page).read_text()
    assert "explain --estimate" in folder.minvram("explain large", 2).stderr

    # A measurement of the same case settles it.
    measured = root / "results/diffusers-h100"
    folder.minvram("estimate --name diffusers --out same -- python3 job.py 200")
    assert folder.minvram(f"plan {measured} same").stdout == folder.minvram(f"plan {measured}").stdout


def test_a_lower_bound_is_no_basis_for_a_plan_or_a_budget(folder):
    folder.write("torch.rand(1 << 20, device='cuda').nonzero()")
    folder.minvram("estimate --out out -- python3 job.py")
    assert "only a lower bound" in folder.minvram("plan out", 2).stderr
    assert (
        "nothing shows that it is within its budget"
        in folder.minvram("check --estimate --budget 8GiB -- python3 job.py", 125).words
    )


def test_explain_names_the_lines_and_the_roles(folder):
    folder.write(TRAINING)
    done = folder.minvram("explain --estimate --out out -- python3 job.py")
    assert "(estimated minimum)" in done.stdout and "minvram find -- python3 job.py" in done.stdout
    rows = folder.rows("out/explain.csv")
    assert {row["basis"] for row in rows} == {"estimated_minimum"}
    assert sum(int(row["mib"]) for row in rows) == int(folder.rows("out/summary.csv")[0]["minimum_mib"])
    lines = {(row["role"], row["line"]): 0 for row in rows}
    for row in rows:
        lines[row["role"], row["line"]] += int(row["mib"])
    assert [lines["weights", "3"], lines["gradients", "6"], lines["optimizer", "7"]] == [256, 256, 256]
    assert "estimated" in (folder.path / "out/explain.html").read_text()


def test_fit_gives_the_largest_value_whose_cap_to_ask_for_fits(folder):
    folder.write(BLOCKS)
    done = folder.minvram("fit --estimate --like t4 --out out --param batch=1..4096 -- python3 job.py {batch}")
    (row,) = folder.rows("out/fit.csv")
    # A T4 has 14930 MiB and a context of 105. With the first kernel and the margin, 307 + 115 × 127 fit.
    assert (row["largest"], row["next"], row["method"]) == ("127", "128", "estimate")
    assert int(row["trials"]) <= 6
    assert "To settle it on a GPU: minvram find -- python3 job.py 127" in done.stdout
    assert "is estimated at 127" in folder.minvram("plan out").words


def test_check_gates_on_a_baseline_that_is_never_a_measured_one(folder):
    folder.write(BLOCKS)
    check = "check --estimate --baseline baseline.toml {} -- python3 job.py {}"
    folder.minvram(check.format("--update", 10))
    assert "1526 MiB (estimated)" in folder.minvram(check.format("", 10)).stdout
    (result,) = json.loads(folder.minvram(check.format("--json", 11), 1).stdout)
    assert (result["method"], result["growth_mib"], result["grown"][0]["line"]) == ("estimate", 100, 4)
    assert "minvram find -- python3 job.py 11" in result["warnings"][0]

    baseline = folder.path / "baseline.toml"
    baseline.write_text(baseline.read_text().replace(".estimate]", ".intercept]"))
    assert "by intercept, which does not apply to" in folder.minvram(check.format("", 10), 125).words
    folder.minvram("check --estimate --like t4 -- python3 job.py 100")
    folder.minvram("check --estimate --like t4 -- python3 job.py 140", 1)
