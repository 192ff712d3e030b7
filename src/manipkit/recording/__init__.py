"""Recording: writing episodes to shards, and shards to datasets.

Every recording goes through `recorder.record`, which joins three parts:

- A `Source` supplies the episodes: a policy for `collect`, another dataset for `export`, or a person in the viewer.
- A `Layout` turns episodes into the files of one dataset format, such as LeRobot's.
- A `Recipe` holds every choice that decides the content. It is stored in the dataset's manifest, so that a later run
  can tell whether it may continue the dataset.

A shard is a run of up to 100 consecutive episodes whose files are committed together, or not at all. A run that is
stopped therefore resumes from its last commit.
"""
