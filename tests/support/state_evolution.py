"""State evolution, which predicts the error of approximate message passing without a matrix."""

import numpy as np


def predict_mses(reference, denoiser, *, ratio, noise_std, iteration_count):
    """Return the predicted MSE after each iteration, for a matrix with columns of unit norm."""
    rng = np.random.default_rng(1)
    mses = [np.mean(reference**2)]
    for _ in range(iteration_count):
        sigma = np.sqrt(noise_std**2 + mses[-1] / ratio)
        estimate = denoiser(reference + sigma * rng.standard_normal(reference.shape), sigma)
        mses.append(np.mean((estimate - reference) ** 2))
    return np.array(mses[1:])


def compute_max_deviation_db(actual_mses, predicted_mses):
    return np.abs(10 * np.log10(actual_mses / predicted_mses)).max()
