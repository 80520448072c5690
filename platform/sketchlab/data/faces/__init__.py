"""Prepares faces for training: component masks from a face parser, and alignment."""
