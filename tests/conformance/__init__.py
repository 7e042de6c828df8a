"""Compares every sample of tests/ops with PyTorch. ./run conformance runs it."""
