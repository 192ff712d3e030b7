"""From episodes to shards to datasets."""
