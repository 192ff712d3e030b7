"""Uploads a dataset to the Hugging Face Hub, without leaking private files or overwriting other people's work."""
