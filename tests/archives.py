"""Plants faults in the stored episodes of a dataset, with pyarrow alone."""

import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets.manifest import read_manifest
from manipkit.storage.stored_task import stored_tasks

ARCHIVE = "meta/manipkit/episodes-00000.parquet"


def edit_table(path, change):
    table = pq.read_table(path)
    rows = table.to_pylist()
    change(rows)
    pq.write_table(pa.Table.from_pylist(rows, table.schema), path)


def change_an_action(root, step, by=0.05, dimension=0):
    """In the first episode, towards zero so that no clipping undoes it."""

    def change(rows):
        action = rows[0]["actions"][step]
        action[dimension] -= by if action[dimension] > 0 else -by

    edit_table(root / ARCHIVE, change)


def move_for_one_step(root, step, field, index, by):
    def change(rows):
        rows[0]["states"][step][field][index] += by

    edit_table(root / ARCHIVE, change)


def only_task(root):
    """Give the one task of a dataset, as the dataset stores it."""
    (stored,) = stored_tasks(root, read_manifest(root))
    return stored
