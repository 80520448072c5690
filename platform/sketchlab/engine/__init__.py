"""Decides what runs next, and when a run stops or is tried again. It does not know Ray."""
