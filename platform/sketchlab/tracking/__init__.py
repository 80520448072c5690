"""Copies a study's record to MLflow. This is the only package that imports MLflow.

`sync` decides when to write, `contents` what each run should hold, and `writer` makes the `store` match it.
"""
