"""Every finding, by kind. A code keeps its name and its meaning from release to release."""

from manipkit.runtime.findings import Code

REPAIR = "Run `manipkit repair`."
_RESTORE = "Restore the file from a copy, or drop its episodes with `manipkit repair --drop-episodes`."
_DROP = "Restore the episode, or drop it with `manipkit repair --drop-episodes`."
_EDIT_INFO = "Correct meta/info.json, or write the data as it declares."
_LOOK = "Look at the episode, and record it again or delete it."
EXPORT = "Write the dataset again with `manipkit export`."
_SPLITS = "Correct meta/info.json. `manipkit repair` makes a lone split hold every episode."
_NONE = "Nothing needs doing."

KINDS = {
    "Files": {
        "file-missing": Code("error", "A file is missing.", _RESTORE),
        "file-lfs-pointer": Code("error", "A file was never downloaded.", "Run `git lfs pull`."),
        "file-cut-short": Code("error", "A file is empty or cut short.", _RESTORE),
        "parquet-unclosed": Code("error", "A parquet file was never closed, or is cut short.", _RESTORE),
        "file-unreadable": Code("error", "A file is damaged, or is not what its name says.", _RESTORE),
        "file-stray": Code("error", "The loader's glob picks up a stray file.", REPAIR),
        "file-unused": Code("note", "A video, or a part of one, belongs to no episode.", _NONE),
        "json-invalid": Code("error", "The loader refuses this JSON.", "Correct it at the place named."),
        "json-byte-order-mark": Code("error", "The loader refuses JSON with a byte order mark.", REPAIR),
        "path-unsafe": Code("error", "A path leads outside the dataset.", "Correct the path in meta/info.json."),
        "too-large": Code("error", "The rows cannot be checked within the limits.", "Split the dataset."),
        "run-unfinished": Code("error", "The run that wrote this dataset was stopped.", "Run it again."),
        "takes-waiting": Code(
            "warning",
            "Episodes that were kept in the viewer are not in the dataset yet.",
            "Run the same `manipkit view --record` command again, which adds them.",
        ),
    },
    "Metadata": {
        "version-unknown": Code("error", "This version cannot be checked.", "Correct it, or upgrade manipkit."),
        "version-mismatch": Code("error", "The version label does not fit the layout.", REPAIR),
        "info-invalid": Code("error", "A key of meta/info.json is missing or invalid.", "Correct it."),
        "total-wrong": Code("error", "A total is wrong.", REPAIR),
        "total-stale": Code("warning", "A total that the loader ignores is wrong.", REPAIR),
        "fps-mismatch": Code("error", "The timestamps run at another rate than fps.", "Correct whichever is wrong."),
        "split-invalid": Code("error", "A split is not a range of existing episodes.", _SPLITS),
        "split-coverage": Code("warning", "The splits overlap, or leave episodes out.", _SPLITS),
        "feature-unchecked": Code("warning", "A feature has a type that cannot be checked.", "Check it yourself."),
        "feature-names": Code("warning", "A feature's names do not fit its shape.", _EDIT_INFO),
        "camera-names": Code("note", "Training cannot tell a picture's axes from its names.", _EDIT_INFO),
        "shape-mismatch": Code("error", "A column does not have its declared shape.", _EDIT_INFO),
        "dtype-mismatch": Code("error", "A column cannot be read as its declared dtype.", _EDIT_INFO),
        "dtype-differs": Code("warning", "A column has another dtype than declared, and is cast.", _EDIT_INFO),
        "dtype-cast": Code("note", "Timestamps or indices have another dtype than declared.", _NONE),
        "episode-table": Code("error", "The episode table lacks a value.", "Restore it from a copy."),
        "episode-columns": Code("error", "A file of the episode table does not fit the first one.", REPAIR),
        "episode-tasks": Code("warning", "The episode table names no tasks, which edit tools need.", "Add them."),
        "episode-place": Code("note", "An episode's row misstates its own file, as after a merge.", REPAIR),
        "episode-range": Code("error", "An episode's range of rows is wrong.", REPAIR),
        "episode-length": Code("error", "An episode's length is wrong.", REPAIR),
        "episode-file": Code("error", "An episode refers to the wrong data file.", REPAIR),
        "episode-numbering": Code("error", "The episodes are not numbered from 0 without gaps or repeats.", REPAIR),
        "episode-missing": Code("error", "A listed episode has no rows.", _DROP),
        "episode-unlisted": Code("error", "Rows belong to no listed episode.", _DROP),
        "episode-lost": Code(
            "error",
            "Episodes that the totals count seem to be missing.",
            "Finish the download, or go on without them with `manipkit repair --drop-episodes`.",
        ),
    },
    "Order and tasks": {
        "episode-order": Code("error", "The episode table is out of order, and is read by position.", REPAIR),
        "row-order": Code("error", "The rows are out of order, and are read by position.", REPAIR),
        "task-order": Code("error", "A task's index is not its position, by which it is read.", REPAIR),
        "lines-unsorted": Code("note", "A JSON Lines table is out of order. The loader sorts it.", _NONE),
        "task-table": Code("error", "The task table is malformed.", "Restore it from a copy."),
        "task-not-index": Code("error", "Task text is not the pandas index, so tasks read as numbers.", REPAIR),
        "task-number": Code("error", "A task's text is a number, or is no text.", "Restore the text."),
        "task-text": Code("warning", "A task's text is empty, or repeats another's.", "Correct the task table."),
        "task-unknown": Code("error", "A row's task is not in the task table.", _DROP),
        "task-mismatch": Code("error", "The tables disagree on an episode's task.", "Correct whichever is wrong."),
    },
    "Rows": {
        "column-missing": Code("error", "A column is missing.", _RESTORE),
        "column-undeclared": Code("error", "A column is not declared, so the loader fails.", _EDIT_INFO),
        "value-null": Code("error", "A value is null.", _DROP),
        "value-nonfinite": Code("error", "A value is NaN or infinite.", _DROP),
        "vector-length": Code("error", "A vector has the wrong length.", _DROP),
        "row-missing": Code("error", "An episode has lost rows.", _DROP),
        "row-extra": Code("error", "An episode has repeated or extra rows.", _DROP),
        "index-wrong": Code("error", "`index` does not count the rows from 0.", REPAIR),
        "episode-index-wrong": Code("error", "`episode_index` names the wrong episode.", REPAIR),
        "frame-index-wrong": Code("error", "`frame_index` does not count an episode's rows from 0.", REPAIR),
        "frame-gap": Code("error", "`frame_index` and `timestamp` both jump or restart.", _DROP),
        "timestamp-repeat": Code("error", "A timestamp repeats or goes back.", _DROP),
        "timestamp-offset": Code("error", "An episode's timestamps do not start at 0.", _DROP),
        "timestamp-drift": Code("error", "A timestamp leaves `frame_index / fps`.", _DROP),
    },
    "Statistics": {
        "stats-missing": Code("error", "A feature lacks statistics, so training would not normalise it.", REPAIR),
        "stats-shape": Code("error", "A statistic has the wrong shape.", REPAIR),
        "stats-nonfinite": Code("error", "A statistic is not a finite number.", REPAIR),
        "stats-stale": Code("error", "A statistic does not describe the data.", REPAIR),
        "stats-quantile": Code("error", "A quantile does not bound its share of the data.", REPAIR),
        "stats-image": Code("error", "Image statistics do not describe the decoded frames.", REPAIR),
        "stats-count": Code("warning", "Statistics were counted over other rows, which skews a merge.", REPAIR),
        "stats-relative": Code(
            "note", "The action's statistics are of relative actions.", "Train on relative actions."
        ),
        "stats-episode": Code("warning", "An episode's own statistics, which edits rely on, are wrong.", REPAIR),
    },
    "Video against rows": {
        "video-short": Code("error", "A video has too few frames.", _DROP),
        "video-dropped": Code("error", "Frames were dropped from a video.", _DROP),
        "video-leftover": Code("error", "A video has left-over frames, so its rows may not be aligned.", _DROP),
        "video-rate": Code("error", "A video does not keep the dataset's frame rate.", "Encode it again."),
        "video-start": Code("error", "A video does not start at 0 s, as the loader assumes.", "Encode it again."),
        "video-mixed": Code("error", "One camera's videos have several codecs.", "Encode the odd ones again."),
        "picture-size": Code("error", "Pictures do not have their declared size or channels.", _EDIT_INFO),
        "video-window": Code("error", "An episode's video window overlaps, overruns or is off the grid.", REPAIR),
        "video-file": Code("error", "An episode refers to the wrong video file.", REPAIR),
        "video-order": Code("warning", "Video windows are in another order than their episodes.", _LOOK),
        "video-info": Code("warning", "A video is not as its feature's `info` says.", _EDIT_INFO),
        "video-undecodable": Code("error", "A video frame cannot be decoded.", _RESTORE),
        "image-undecodable": Code("error", "A stored picture cannot be decoded.", _DROP),
    },
    "Content": {
        "camera-black": Code("warning", "A camera is black or blank.", _LOOK),
        "camera-frozen": Code("warning", "A camera is frozen while the state moves.", _LOOK),
        "camera-colours": Code("warning", "Red and blue seem swapped.", "Encode it again from RGB, not BGR."),
        "camera-stale-start": Code("warning", "A first frame seems to be from the episode before.", _LOOK),
        "action-frozen": Code("warning", "The action is frozen while the state keeps moving.", _LOOK),
        "action-trails": Code("warning", "The action trails the state that it should cause.", "Realign the two."),
        "action-is-state": Code("note", "The action is a copy of the same row's state.", "Check that you meant it."),
        "episode-duplicate": Code("warning", "An episode repeats another.", "Delete one."),
        "episode-reset": Code("warning", "The scene seems to be reset inside an episode.", "Split or delete it."),
    },
    "Contracts": {
        "contract-mismatch": Code("error", "A feature is not as the contract declares.", "Correct either."),
        "contract-range": Code("error", "A value is outside the contract's range.", _DROP),
        "value-unknown": Code("note", "Values are masked as unknown.", _NONE),
        "unknown-null": Code("error", "The loader cannot read nulls, masked or not.", "Store any number there."),
        "snapshot-null": Code("note", "The loader could not read these masked nulls.", "Store any number there."),
    },
    "The lewm layout, and replay": {
        "lewm-goal": Code("error", "A goal picture is missing or wrong.", EXPORT),
        "lewm-plan": Code("error", "An episode's plans are missing or misnumbered.", EXPORT),
        "lewm-narrative": Code("error", "An episode has no narrative, or several.", EXPORT),
        "lewm-configs": Code("error", "The two frame tables, or their pictures and the video, disagree.", EXPORT),
        "lewm-derived": Code("error", "A derived value does not follow from its definition.", EXPORT),
        "lewm-pd-replay": Code("error", "The pusher's positions do not follow from its targets.", EXPORT),
        "lewm-h5": Code("error", "pusht.h5 disagrees with the tables.", EXPORT),
        "replay-archive": Code(
            "error",
            "The stored states do not follow from the stored actions.",
            "Restore meta/manipkit from a copy, or record it again.",
        ),
        "replay-rows": Code("error", "A value differs from the replay.", EXPORT),
        "replay-picture": Code("error", "A picture differs from the replay.", EXPORT),
        "replay-unproved": Code(
            "warning",
            "The episodes could not be proved here.",
            "Replay it on a machine like the one that recorded it, with all of its files.",
        ),
        "task-changed": Code(
            "note",
            "The installed task is no longer the one that was recorded.",
            "Nothing needs doing: the dataset carries its own scene.",
        ),
    },
}

CODES = {name: code for codes in KINDS.values() for name, code in codes.items()}

TABLE_LACKS_EPISODES = ("episode-unlisted", "episode-lost")
"""After one of these findings, videos and statistics that belong to no listed episode are no fault of their own."""
