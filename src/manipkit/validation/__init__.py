"""Checks of a dataset: small units over one streaming reader."""
