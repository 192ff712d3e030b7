"""Commands that write an edited copy of anyone's LeRobot dataset, and never change the original.

A command decides what the copy will hold, as a `plan.Plan`. The modules `data_files`, `videos`, `statistics`,
`metadata`, `other_files` and `card` each write one part of the copy from that plan, into a folder from `draft`.
"""
