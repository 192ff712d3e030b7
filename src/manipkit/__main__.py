"""Runs the command line as `python -m manipkit`."""

from manipkit.cli import main

if __name__ == "__main__":
    main()
