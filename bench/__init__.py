"""Measures coracle and upstream Kubernetes in one run. `make bench` runs compare.py."""
