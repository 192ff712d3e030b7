"""Commands that write an edited copy of anyone's LeRobot dataset, and never change the original.

A command decides what it takes from each dataset, as a `plan.Plan`, and in what form, as an `output.Output`. `writer`
then has `data_files`, `videos`, `episode_table`, `statistics`, `metadata`, `other_files` and `card` each write one
part of the copy, into a folder from `draft`.
"""
