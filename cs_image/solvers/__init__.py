"""Solvers: generators of iterates that one shared loop counts, times and stops."""
