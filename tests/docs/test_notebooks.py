"""The notebooks run, the claims in their prose hold, and the committed files are clean."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest

from support import legibility

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"
NOTEBOOK_PATHS = sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"))
refresh = runpy.run_path(str(NOTEBOOK_DIRECTORY / "refresh.py"))
parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)

# After this cell, an illegible figure fails its own cell, and `figure_texts` collects all texts.
SETUP_CELL = f"""
import runpy
figure_texts = runpy.run_path({legibility.__file__!r})["install_legibility_check"]()
"""

# The claims in each notebook's prose, as a last cell. If one must change, change the prose too.
CLAIMS = {
    "0": """
assert np.allclose(sparsest_x, x)
assert np.allclose(smoothest_x[[5, 11, 22]], [10, -2, -6])
assert np.allclose(basis[even_indices] @ smoothest_x, signal[even_indices])
assert is_equal
assert abs(perturbed - astronaut).mean() < abs(perturbed - camera).mean() / 2
assert {"samples, DCT\\nμ = 1.4", "samples, Haar\\nμ = 5.7"} <= set(figure_texts)
dct_db, haar_db = (int(text.split()[-2]) for text in figure_texts if "recovered\\nPSNR" in text)
assert dct_db > 70
assert haar_db < 35
even_delta, random_30_delta, random_120_delta = (
    float(text.split()[-1]) for text in figure_texts if "δ₂" in text
)
assert even_delta >= 1 > random_30_delta > 2**0.5 - 1 > random_120_delta
assert [np.flatnonzero(step).tolist() for step in x_history[:3]] == [[5], [5, 38], [5, 38, 71]]
assert abs(A.T @ y)[71] < np.median(abs(A.T @ y))
assert np.allclose(A @ x_history[2], y)
assert np.allclose(basis[even_indices] @ aliased_x, signal[even_indices])
assert abs(aliased_x).sum() == abs(x).sum()
assert success_counts[15] < 10 < success_counts[18]
assert success_counts[30] >= 19
""",
    "1": """
assert abs(predicted_psnr - measured_psnr) < 0.01
assert all(line[fractions.index(0.05)] > 29 for line in psnr.values())
assert min(np.subtract(psnr["astronaut, db8"], psnr["astronaut, haar"])) > 0
assert min(np.subtract(psnr["camera, haar"], psnr["camera, db8"])) > -0.1
assert compute_psnr(shuffled, "db8", 0.05) < measured_psnr - 10
""",
    "2": """
assert rsnr_db(x, min_norm_x) < 2
assert rsnr_db(x, debiased_x) > rsnr_db(x, lasso_x) > 25
assert np.allclose(first_iterate, x_history[0], atol=1e-3)
assert len(x_history) > 400
assert np.count_nonzero(x_history[0]) > 500
assert 55 < min_m < 70
assert success_counts[50] <= 3
assert success_counts[80] >= 19
assert abs(bias - 10 / 138) < 0.02
""",
    "3": """
assert fit_result.best == "meridian"
assert 0 < fit_result.subband_advantage < fit_result.advantage
assert [subband.best for subband in fit_result.channels[0].subbands[-3:]] == ["laplacian"] * 3
assert rsnr_db(x, paper_iterates[-1]) < 15
assert rsnr_db(x, mbcs_iterates[-1]) > 80
assert 3 <= equal_counts["mbcs-paper"]["k = 40"] <= 7
assert equal_counts["mbcs"]["k = 50"] > equal_counts["bp"]["k = 50"]
assert equal_counts["mbcs-paper"]["k = 30"] == 10
assert gaussian_counts["mbcs-paper"] <= 2
assert gaussian_counts["bp"] == gaussian_counts["mbcs"] == 10
assert np.median(missed_heights) < np.median(abs(gaussian_x[gaussian_x != 0])) / 2
assert fixed_delta_counts["δ = 1"] == 10 > fixed_delta_counts["δ = 0.0001"]
""",
    "4": """
counts = {name: result.iterations for name, result in results.items()}
assert counts["spg"] == min(counts.values())
assert counts["ista"] == max(counts.values())
assert all(1.9 < r.history[-1].products / r.iterations < 2.4 for r in results.values())
assert results["ista"].history[0].products > 10 > results["fista"].history[0].products
objectives = {name: [record.objective for record in r.history] for name, r in results.items()}
assert sum(np.diff(objectives["fista, no restarts"]) > 0) > 20
assert objectives["nsgpbb"][20] > objectives["ista"][20]
plain, continuation, working_sets, both = tabulate_costs(variant_results).rows.values()
assert abs(continuation["products"] / plain["products"] - 1) < 0.15
assert abs(working_sets["iterations"] / plain["iterations"] - 1) < 0.25
assert 4 < plain["products"] / working_sets["products"] < 6.5
fista, admm = tabulate_costs(admm_comparison).rows.values()
assert admm["iterations"] < fista["iterations"]
assert admm["products"] > fista["products"]
assert 0.35 < free_only_result.iterations / counts["nsgpbb"] < 0.65
assert np.ptp([row["lasso"] for row in scores.values()]) < 0.05
assert all(row["debiased"] > row["lasso"] + 10 for row in scores.values())
""",
    "5": """
assert np.allclose(camera, cs_image.sample("camera").reshape(256, 2, 256, 2).mean(axis=(1, 3)))
assert abs(means[-1] - means[0] - 14) < 0.7
assert min(np.diff(means)) > 0
low_pass, low_pass_with_prior, default = baseline_table.rows.values()
assert all(low_pass[name] > ablation_table.rows["uniform + L1"][name] + 3 for name in names)
assert abs(default["mean"] - low_pass["mean"] - 6) < 0.5
assert abs(low_pass_with_prior["mean"] - low_pass["mean"] - 2.5) < 0.5
assert min(names, key=lambda name: default[name] - low_pass_with_prior[name]) == "chelsea"
gains = {
    name: psnr - psnr_by_operator["uniform"][name]
    for name, psnr in psnr_by_operator["multilevel"].items()
}
assert abs(gains["fista"] - 4) < 0.5
assert 0 < gains["lowrank"] < 1
assert np.allclose(estimates["uniform + L1"], texture, atol=0.01)
assert estimates["low frequencies"].std() < texture.std() / 10
""",
    "6": """
psnr = {
    name: cs_image.score(reference, image).psnr_db
    for name, image in (linear_estimates | images_by_order).items()
}
assert abs(result.estimated_psnr_db - psnr["variable-density"]) < 2
assert abs(psnr["no denoiser"] - psnr["back-projection"]) < 0.1
assert cs_image.score(reference, custom_result.image).psnr_db > psnr["back-projection"] + 2
assert psnr["natural"] < 20 < psnr["zig-zag"] < psnr["variable-density"]
""",
    "7": """
assert energy_fraction > 0.6
assert all(line_mask.sum() == 40 for line_mask in lines.values())
assert np.flatnonzero(psfs["even"] > 1e-6).tolist() == [0, 40, 80, 120]
assert max(zero_filled, key=lambda name: compute_psnr(zero_filled[name])) == "central"
assert compute_psnr(recovered["random"]) > compute_psnr(recovered["central"]) + 10
assert compute_psnr(recovered["even"]) < compute_psnr(zero_filled["even"]) + 1
assert compute_psnr(multicoil_image) > 40
assert is_mean_of_copies
assert np.allclose(true_lines, shifted_lines)
assert contrast[80] > contrast[40] > contrast[28]
assert 0.35 < contrast[40] < 0.65
assert compute_psnr(abs(head_with_lesion)) > compute_psnr(recovered["random"]) + 10
""",
    "8": """
def get_check_results(*functions):
    return [row["done"] for row in check_solution(*functions).rows.values()]


assert get_check_results(choose_column, refit_support, my_omp) == ["not yet"] * 3
assert max(draft_transition.values()) < 0.02
assert get_check_results(find_best_column, solve_least_squares, finished_omp) == ["yes"] * 3
assert (
    get_check_results(lambda A, r: np.argmax(abs(A.T @ r)), refit_support, my_omp)[0] == "not yet"
)
assert set(np.flatnonzero(x_history[4])) == set(np.argsort(-abs(x))[:5])
assert np.allclose(x_history[-1], x)
assert all(finished_transition[r] == builtin_transitions["omp"][r] for r in (0.1, 0.3))
assert finished_transition[0.9] > builtin_transitions["omp"][0.9] + 0.05
assert max(builtin_transitions["cosamp"].values()) < 0.34
from cs_image.teaching import donoho_tanner

assert all(
    abs(density - donoho_tanner(r)) < 0.07 for r, density in builtin_transitions["bp"].items()
)
assert all(builtin_transitions["irls"][r] > donoho_tanner(r) + 0.07 for r in (0.3, 0.5, 0.7, 0.9))
assert success_counts["bp, equal heights"] == success_counts["bp, gaussian heights"]
assert (
    sum(success_counts["omp, equal heights"]) < sum(success_counts["omp, gaussian heights"]) - 10
)
""",
}


def get_markdown_sources(notebook):
    return [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]


def check_outputs(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "error"]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    bundles = [output.data for output in outputs if "data" in output]
    mime_types = {mime_type for bundle in bundles for mime_type in bundle}
    assert mime_types <= {"text/plain", "text/html", "image/png"}
    assert any("image/png" in bundle and "slider" in bundle["text/plain"] for bundle in bundles)
    texts = get_markdown_sources(notebook)
    texts += [output.get("text") or output.data["text/plain"] for output in outputs]
    sentences = [sentence for text in texts for sentence in re.split(r"[.?!]\s|\n", text)]
    assert not legibility.find_unlabeled_decibels(sentences)


def check_links(markdown):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", markdown):
        target_text = (NOTEBOOK_DIRECTORY / target).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", target_text, re.MULTILINE)
        if anchor:
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_notebook_has_claims():
    assert [path.name[0] for path in NOTEBOOK_PATHS] == list(CLAIMS)


@pytest.mark.slow
@parametrize_notebooks
def test_notebook_runs_and_claims_hold(path):
    notebook = nbformat.read(path, as_version=4)
    setup = nbformat.v4.new_code_cell(SETUP_CELL)
    claims = nbformat.v4.new_code_cell(CLAIMS[path.name[0]])
    notebook.cells = [setup, *notebook.cells, claims]
    check_outputs(refresh["execute_notebook"](notebook))


@parametrize_notebooks
def test_committed_notebook_is_clean_and_complete(path):
    assert path.stat().st_size < 600_000
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    check_outputs(notebook)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code_cells] == list(range(1, len(code_cells) + 1))
    assert all(cell.outputs for cell in code_cells)
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    assert not any(cell.metadata for cell in notebook.cells)

    text = re.sub(r'"image/png": ".*"', "", path.read_text(encoding="utf-8"))
    absolute_path_or_address = r"(?<![\w.<])/[a-zA-Z]{3,}/|\b[A-Z]:\\\\|site-packages| at 0x"
    assert not re.search(absolute_path_or_address, text)

    markdown = "\n".join(get_markdown_sources(notebook))
    answers = markdown.split("## Answers")[1]
    assert re.findall(r"^\*\*(\d)\.\*\*", answers, re.MULTILINE) == ["1", "2"]
    check_links(markdown)


def test_manual_cover_is_first_figure():
    cover = refresh["COVER_PATH"].read_bytes()
    assert cover == refresh["read_first_figure"](NOTEBOOK_PATHS[0])
    assert len(cover) < 150_000
