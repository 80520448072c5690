"""`python -m sketchlab`, for a checkout that is not installed."""

from sketchlab.cli.app import main

main()
