"""Linear models: likelihoods over row blocks, and the solvers that maximise them."""
