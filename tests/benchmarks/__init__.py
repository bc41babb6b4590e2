"""Time public calls beside their peers. Run `python -m tests.benchmarks --help`."""
