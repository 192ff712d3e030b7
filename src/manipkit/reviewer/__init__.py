"""The reviewer, which checks any Gymnasium env for the faults that spoil training.

Each check is a function that takes a `Subject`, the env under review, and adds what it finds to `subject.findings`. A
check that could not have failed raises `SkipCheck`. `review.CHECKS` lists the checks, and `codes.CODES` the findings.
"""
