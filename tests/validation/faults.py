"""One fault each, with the code that must report it, and nothing else."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import decode
from tests.validation.editor import CAMERA, LAYOUTS, STATE, encode, png

V3, TWO, V2 = LAYOUTS[:2], LAYOUTS[1:2], LAYOUTS[2:]
SECOND, THIRD = slice(30, 62), slice(62, 90)
WINDOW = f"videos/{CAMERA}"


@dataclass
class Planted:
    name: str
    code: str
    plant: Callable
    layouts: tuple


FAULTS = []


def fault(code, layouts=LAYOUTS):
    return lambda plant: FAULTS.append(Planted(plant.__name__, code, plant, layouts))


def each(code, part, layouts=LAYOUTS, **changes):
    """Faults that are each one change to a part that the editor opens."""
    for name, change in changes.items():

        def plant(editor, change=change):
            with getattr(editor, part)() as content:
                change(content)

        FAULTS.append(Planted(name, code, plant, layouts))


def on_file(code, change, layouts=LAYOUTS, **files):
    for name, choose in files.items():
        FAULTS.append(Planted(name, code, lambda editor, choose=choose: change(choose(editor)), layouts))


def put(rows, name, value):
    for row in rows:
        row[name] = value(row[name]) if callable(value) else value


def swap(items, a, b):
    items[a], items[b] = items[b], items[a]


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


def data(editor):
    return editor.data_files[-1]


def video(editor):
    return editor.video_files[-1]


def info_file(editor):
    return editor.root / "meta/info.json"


# Files

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 7\n"
on_file("file-missing", lambda path: path.unlink(), no_data=data, no_video=video, no_info=info_file)
on_file("file-missing", lambda path: path.unlink(), no_tasks=lambda e: e.task_file, no_stats=lambda e: e.stats_file)
on_file("file-missing", lambda path: path.unlink(), no_episodes=lambda e: e.episode_file)
on_file("file-missing", lambda path: (path.unlink(), path.symlink_to("gone")), broken_link=data)
on_file("file-lfs-pointer", lambda path: path.write_text(LFS), lfs_data=data, lfs_video=video, lfs_info=info_file)
on_file("parquet-unclosed", cut, unclosed_data=data)
on_file("parquet-unclosed", cut, V3, unclosed_episodes=lambda e: e.episode_file, cut_tasks=lambda e: e.task_file)
on_file("file-cut-short", cut, cut_video=video)
on_file("file-cut-short", lambda path: path.write_bytes(b""), empty_data=data, empty_stats=lambda e: e.stats_file)
on_file("file-unreadable", lambda path: path.write_text("<html>Not found</html>"), html_data=data, html_video=video)
on_file("file-unreadable", lambda path: path.write_text("ffconcat version 1.0\nfile other.mp4\n"), playlist=video)
on_file("json-invalid", cut, cut_info=info_file, cut_stats=lambda e: e.stats_file)
on_file("json-invalid", lambda path: path.write_text(path.read_text(), "utf-16"), utf16_info=info_file)
on_file(
    "json-invalid", lambda path: path.write_text(path.read_text() + "\n\n"), V2, blank_line=lambda e: e.episode_file
)
on_file("json-byte-order-mark", lambda path: path.write_text(path.read_text(), "utf-8-sig"), marked_info=info_file)
on_file("file-stray", lambda path: shutil.copy(path, path.with_stem(f"{path.stem} copy")), copied_data=data)
on_file("file-stray", lambda path: path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7"), apple_double=data)
on_file("file-stray", lambda path: shutil.copy(path, path.with_stem("old")), V3, old_episodes=lambda e: e.episode_file)
on_file("file-stray", lambda path: shutil.copy(path, path.with_stem("tmp")), V2, stray_video=video)
each("path-unsafe", "info", climbing_path=lambda i: i.update(video_path="../" + i["video_path"]))
each("path-unsafe", "info", absolute_path=lambda i: i.update(video_path="/" + i["video_path"]))


@fault("video-undecodable")
def scrambled_video(editor):
    raw = bytearray(video(editor).read_bytes())
    raw[-3000:-1000] = bytes(2000)
    video(editor).write_bytes(raw)


# Metadata

each("version-unknown", "info", future_version=lambda i: i.update(codebase_version="v4.0"))
each("version-unknown", "info", no_version=lambda i: i.pop("codebase_version"))
each("version-mismatch", "info", V3, labelled_old=lambda i: i.update(codebase_version="v2.1"))
each("version-mismatch", "info", V2, labelled_new=lambda i: i.update(codebase_version="v3.0"))
each(
    "info-invalid",
    "info",
    fps_as_text=lambda i: i.update(fps="10"),
    fps_zero=lambda i: i.update(fps=0),
    no_features=lambda i: i.pop("features"),
    no_shape=lambda i: i["features"]["action"].update(shape=[]),
    unknown_dtype=lambda i: i["features"]["action"].update(dtype="pointcloud"),
    null_video_path=lambda i: i.update(video_path=None),
    endless_padding=lambda i: i.update(video_path="{video_key:>9999999999}"),
    attribute_in_path=lambda i: i.update(video_path="{video_key.__class__}"),
)
each(
    "total-wrong",
    "info",
    too_many_frames=lambda i: i.update(total_frames=10**15),
    too_many_episodes=lambda i: i.update(total_episodes=5),
    too_few_episodes=lambda i: i.update(total_episodes=3, splits={"train": "0:3"}),
    too_few_tasks=lambda i: i.update(total_tasks=1),
    no_total=lambda i: i.pop("total_episodes"),
)
each("total-stale", "info", V2, too_many_videos=lambda i: i.update(total_videos=9))
each("fps-mismatch", "info", V2, wrong_fps=lambda i: i.update(fps=30))
each("fps-mismatch", "info", V3, wrong_fps=lambda i: i.update(fps=15))
each("split-invalid", "info", long_split=lambda i: i.update(splits={"train": "0:9"}))
each("split-coverage", "info", short_split=lambda i: i.update(splits={"train": "0:3"}))
each("split-coverage", "info", overlapping_splits=lambda i: i.update(splits={"train": "0:3", "test": "2:4"}))
each("feature-names", "info", axes_misnamed=lambda i: i["features"][CAMERA]["names"].reverse())
each(
    "info-incomplete",
    "info",
    V2,
    no_total_chunks=lambda i: i.pop("total_chunks"),
    no_total_videos=lambda i: i.pop("total_videos"),
)
each("total-stale", "info", V2, wrong_total_chunks=lambda i: i.update(total_chunks=7))
each("camera-names", "info", no_camera_names=lambda i: i["features"][CAMERA].update(names=None))
each("version-mismatch", "info", V2, bare_version=lambda i: i.update(codebase_version="2.1"))
each("episode-tasks", "episodes", no_episode_tasks=lambda rows: [row.pop("tasks") for row in rows])
each("episode-range", "episodes", V3, float_ranges=lambda rows: put(rows, "dataset_to_index", float))
each("feature-names", "info", too_few_names=lambda i: i["features"]["action"]["names"].pop())
each(
    "shape-mismatch",
    "info",
    longer_shape=lambda i: i["features"]["action"].update(shape=[4]),
    huge_shape=lambda i: i["features"]["action"].update(shape=[10**9, 10**9]),
    huge_vector=lambda i: i["features"]["action"].update(shape=[10**12]),
)
each("shape-mismatch", "rows", scalar_as_list=lambda rows: put(rows, "task_index", lambda value: [value]))
each("dtype-mismatch", "info", declared_whole=lambda i: i["features"]["action"].update(dtype="int64"))
each("dtype-differs", "info", declared_wider=lambda i: i["features"]["action"].update(dtype="float64"))
each("episode-table", "episodes", null_length=lambda rows: put(rows[1:2], "length", None))
each("episode-length", "episodes", long_episode=lambda rows: put(rows[1:2], "length", 33))
each("episode-length", "episodes", huge_episode=lambda rows: put(rows[3:], "length", 10**14))
each(
    "episode-range",
    "episodes",
    V3,
    inclusive_ends=lambda rows: put(rows, "dataset_to_index", lambda end: end - 1),
    overlapping_range=lambda rows: put(rows[2:3], "dataset_from_index", 60),
    gap_in_ranges=lambda rows: put(rows[2:3], "dataset_from_index", 64),
    restarted_ranges=lambda rows: [put(rows[2:], f"dataset_{end}_index", lambda i: i - 62) for end in ("from", "to")],
)
each("episode-file", "episodes", V3, absent_data_file=lambda rows: put(rows[1:2], "data/file_index", 7))
each("episode-file", "episodes", TWO, references_restart=lambda rows: put(rows, "data/file_index", 0))
each("episode-numbering", "episodes", V3, numbers_restart=lambda rows: rows.append(rows[-1]))
each("episode-missing", "rows", V3, lost_episode=lambda rows: rows.__delitem__(SECOND))
each("episode-unlisted", "episodes", V3, last_unlisted=lambda rows: rows.pop())
each("episode-unlisted", "episodes", middle_unlisted=lambda rows: rows.pop(1))


def lose_episodes(editor, lost):
    """Take the episodes out of the rows and the episode table, and leave the totals and the videos."""
    with editor.episodes() as episodes, editor.rows() as rows:
        episodes[:] = [row for row in episodes if row["episode_index"] not in lost]
        rows[:] = [row for row in rows if row["episode_index"] not in lost]


@fault("episode-lost")
def lost_tail(editor):
    lose_episodes(editor, [2, 3])


@fault("episode-lost")
def lost_middle(editor):
    lose_episodes(editor, [1])


@fault("episode-lost")
def lost_head(editor):
    lose_episodes(editor, [0, 1])


@fault("episode-lost", LAYOUTS[1:])
def lost_tail_with_its_videos(editor):
    lose_episodes(editor, [2, 3])
    for path in editor.video_files[1 if editor.v3 else 2 :]:
        path.unlink()
    if not editor.v3:
        with editor.table(editor.stats_file) as lines:
            del lines[2:]


@fault("episode-lost", LAYOUTS[1:])
def lost_tail_without_cameras(editor):
    editor.use_images()
    lose_episodes(editor, [2, 3])


@fault("episode-numbering", V3)
def gap_in_numbers(editor):
    with editor.episodes() as episodes, editor.rows() as rows:
        put(episodes[3:] + rows[90:], "episode_index", 6)


# Order and tasks

each("episode-order", "episodes", V3, shuffled_episodes=lambda rows: swap(rows, 1, 2))
each("row-order", "rows", swapped_rows=lambda rows: swap(rows, 33, 40), reversed_rows=lambda rows: rows.reverse())
each("task-order", "tasks", V3, shuffled_tasks=lambda rows: rows.reverse())
each("task-table", "tasks", repeated_task_index=lambda rows: put(rows, "task_index", 0))
each("task-number", "tasks", numeric_tasks=lambda rows: [row.update(task=str(row["task_index"])) for row in rows])
each("task-unknown", "rows", unknown_task=lambda rows: put(rows[SECOND], "task_index", 7))
each("task-unknown", "tasks", lost_task=lambda rows: rows.pop())
each("task-mismatch", "episodes", other_text=lambda rows: put(rows[1:2], "tasks", ["Fold the towel."]))
each("task-mismatch", "rows", other_task=lambda rows: put(rows[SECOND], "task_index", 0))
on_file(
    "task-not-index",
    lambda p: pq.write_table(pq.read_table(p).replace_schema_metadata(), p),
    V3,
    plain=lambda e: e.task_file,
)


@fault("row-order", LAYOUTS[1:])
def swapped_files(editor):
    first, last = editor.data_files[0], editor.data_files[-1]
    contents = first.read_bytes(), last.read_bytes()
    last.write_bytes(contents[0]), first.write_bytes(contents[1])


@fault("task-order")
def tasks_from_one(editor):
    with editor.tasks() as tasks, editor.rows() as rows:
        put(tasks + rows, "task_index", lambda index: index + 1)


@fault("task-text")
def empty_task(editor):
    with editor.tasks() as tasks, editor.episodes() as episodes:
        put(tasks[1:], "task", ""), put(episodes[1::2], "tasks", [""])


# Rows

each("column-missing", "rows", no_action=lambda rows: [row.pop("action") for row in rows])
each("column-missing", "rows", no_frame_index=lambda rows: [row.pop("frame_index") for row in rows])
each("column-undeclared", "rows", pandas_index=lambda rows: put(rows, "__index_level_0__", 1))
each(
    "value-null",
    "rows",
    null_action=lambda rows: put(rows[35:36], "action", None),
    null_element=lambda rows: put(rows[35:36], STATE, [0.1, None, 0.2]),
    null_index=lambda rows: put(rows[35:36], "index", None),
    null_timestamp=lambda rows: put(rows[35:36], "timestamp", None),
)
each(
    "value-nonfinite",
    "rows",
    nan_action=lambda rows: put(rows[35:38], "action", [0, float("nan"), 0]),
    infinite_state=lambda rows: put(rows[35:36], STATE, [float("inf"), 0, 0]),
)
each("vector-length", "rows", short_state=lambda rows: put(rows[35:36], STATE, [0.1, 0.2]))
each("vector-length", "rows", empty_action=lambda rows: put(rows[35:36], "action", []))
each("row-missing", "rows", lost_row=lambda r: r.pop(40), lost_first=lambda r: r.pop(30), lost_last=lambda r: r.pop())
each("row-extra", "rows", repeated_row=lambda rows: rows.insert(40, rows[40]))
each(
    "index-wrong",
    "rows",
    index_gap=lambda rows: put(rows[40:], "index", lambda index: index + 3),
    index_restarts=lambda rows: put(rows[62:], "index", lambda index: index - 62),
)
each(
    "episode-index-wrong",
    "rows",
    one_wrong_label=lambda rows: put(rows[40:41], "episode_index", 3),
    labels_restart=lambda rows: put(rows[62:], "episode_index", lambda index: index - 2),
    labels_joined=lambda rows: put(rows[THIRD], "episode_index", 1),
)
each(
    "frame-index-wrong",
    "rows",
    frames_from_one=lambda rows: put(rows, "frame_index", lambda index: index + 1),
    frames_run_on=lambda rows: [row.update(frame_index=row["index"]) for row in rows],
    frames_restart=lambda rows: put(rows[40:62], "frame_index", lambda index: index - 10),
)
each(
    "frame-gap",
    "rows",
    both_jump=lambda r: [put(r[40:62], "frame_index", lambda i: i + 2), put(r[40:62], "timestamp", lambda t: t + 0.2)],
)
each("timestamp-repeat", "rows", repeated_time=lambda rows: put(rows[40:41], "timestamp", 0.9))
each("timestamp-offset", "rows", times_run_on=lambda rows: [row.update(timestamp=row["index"] / 10) for row in rows])
each("timestamp-drift", "rows", jitter=lambda rows: put(rows[40:41], "timestamp", 1.0003))
each("timestamp-drift", "rows", slow_clock=lambda rows: put(rows[SECOND], "timestamp", lambda time: time * 1.002))


@fault("dtype-mismatch")
def numbers_as_text(editor):
    with editor.rows({"action": pa.string()}) as rows:
        put(rows, "action", json.dumps)


@fault("feature-unchecked")
def audio_bytes(editor):
    with editor.rows() as rows, editor.info() as info:
        put(rows, "sound", b"RIFF")
        info["features"]["sound"] = {"dtype": "binary", "shape": [1]}


# Statistics

each("stats-missing", "stats", no_action_stats=lambda s: s.pop("action"), no_std=lambda s: s[CAMERA].pop("std"))
each("stats-shape", "stats", short_mean=lambda s: s["action"]["mean"].pop())
each("stats-shape", "stats", flat_image_stats=lambda s: put([s[CAMERA]], "mean", lambda mean: np.ravel(mean).tolist()))
each("stats-shape", "stats", ragged_leftover=lambda s: s.update(old={"mean": [[1, 2], [3]]}))
each("stats-missing", "stats", V2, one_line_lacks_timestamp=lambda s: s.pop("timestamp"))
each("stats-nonfinite", "stats", nan_std=lambda s: s["action"].update(std=[1, float("nan"), 1]))
each("stats-nonfinite", "stats", null_max=lambda s: s[STATE].update(max=[1, None, 1]))
each(
    "stats-stale",
    "stats",
    shifted_mean=lambda s: put([s["action"]], "mean", lambda mean: [value + 0.03 for value in mean]),
    zero_std=lambda s: s[STATE].update(std=[0, 0, 0]),
    low_max=lambda s: s[STATE].update(max=[0.7, 0.7, 0.7]),
)
each("stats-count", "stats", other_count=lambda s: s["action"].update(count=[500]))
each(
    "stats-quantile",
    "stats",
    V3,
    quantile_outside=lambda s: s["action"].update(q01=[-5] * 3),
    swapped_quantiles=lambda s: s["action"].update(q01=s["action"]["q99"], q99=s["action"]["q01"]),
)
each(
    "stats-image",
    "stats",
    image_stats_in_bytes=lambda s: put([s[CAMERA]], "mean", lambda mean: (np.array(mean) * 255).tolist()),
    image_max_in_bytes=lambda s: s[CAMERA].update(max=[[[230]]] * 3),
    image_std_doubled=lambda s: put([s[CAMERA]], "std", lambda std: (np.array(std) * 2).tolist()),
    imagenet_stats=lambda s: s[CAMERA].update(mean=[[[0.485]], [[0.456]], [[0.406]]]),
    zero_image_std=lambda s: s[CAMERA].update(std=[[[0]]] * 3),
)
each("stats-episode", "episodes", V3, own_stats_stale=lambda rows: put(rows[1:2], "stats/action/mean", [1.0] * 3))

# Video against rows

each("video-short", "frames", too_few_frames=lambda episodes: episodes[3].pop())
each("video-dropped", "frames", dropped_frame=lambda episodes: episodes[3].__setitem__(9, None))
each("video-leftover", "frames", discarded_take=lambda episodes: episodes[3].extend(episodes[0][:9]))
each("picture-size", "info", declared_larger=lambda i: i["features"][CAMERA].update(shape=[96, 64, 3]))
each("video-info", "info", other_codec=lambda i: i["features"][CAMERA]["info"].update({"video.codec": "h264"}))
each(
    "video-window",
    "episodes",
    V3,
    overlapping_window=lambda rows: [
        put(rows[1:2], f"{WINDOW}/{end}_timestamp", lambda t: t - 0.5) for end in ("from", "to")
    ],
    overrunning_window=lambda rows: [
        put(rows[3:], f"{WINDOW}/{end}_timestamp", lambda t: t + 1) for end in ("from", "to")
    ],
    drifting_window=lambda rows: put(rows[1:], f"{WINDOW}/from_timestamp", lambda time: time + 0.003),
    long_window=lambda rows: put(rows[1:2], f"{WINDOW}/to_timestamp", lambda time: time + 0.1),
)
each("video-file", "episodes", TWO, other_video=lambda rows: put(rows[2:], f"{WINDOW}/file_index", 0))
each("video-file", "episodes", V3, absent_video=lambda rows: put(rows[1:2], f"{WINDOW}/file_index", 4))


@fault("video-order", LAYOUTS[:1])
def swapped_windows(editor):
    with editor.episodes() as rows:
        for row, (start, stop) in zip(rows, [(3.2, 6.2), (0.0, 3.2)], strict=False):
            row.update({f"{WINDOW}/from_timestamp": start, f"{WINDOW}/to_timestamp": stop})


@fault("video-mixed", V2)
def one_in_h264(editor):
    encode(editor.video_files[1], [rgb for _, rgb in decode(editor.video_files[1])], codec="libx264")


@fault("video-file", V2)
def video_in_another_chunk(editor):
    (folder := editor.root / "videos/chunk-001" / CAMERA).mkdir(parents=True)
    shutil.move(editor.video_files[3], folder)


@fault("shape-mismatch")
def list_of_texts(editor):
    with editor.rows() as rows, editor.info() as info:
        put(rows, "note", ["a", "b"])
        info["features"]["note"] = {"dtype": "string", "shape": [1]}


@fault("video-rate")
def other_rate(editor):
    with editor.frames(rate=12):
        pass


def image_fault(code, name, cell):
    def plant(editor):
        editor.use_images()
        with editor.rows() as rows:
            put(rows[40:41], CAMERA, lambda old: {"bytes": cell(old["bytes"]), "path": "frame.png"})

    FAULTS.append(Planted(name, code, plant, LAYOUTS))


image_fault("image-undecodable", "cut_image", lambda data: data[:300])
image_fault("picture-size", "small_image", lambda data: png(np.zeros((8, 8, 3), "u1")))
image_fault("picture-size", "image_with_alpha", lambda data: png(np.zeros((64, 64, 3), "u1"), "RGBA"))
image_fault("value-null", "image_by_path", lambda data: None)

# Content


def repaint(episodes, index, change):
    episodes[index] = [change(rgb) for rgb in episodes[index]]


each("camera-black", "frames", black_episode=lambda episodes: repaint(episodes, 1, np.zeros_like))
each("camera-black", "frames", black_camera=lambda episodes: [repaint(episodes, i, np.zeros_like) for i in range(4)])
each("camera-frozen", "frames", frozen_episode=lambda episodes: repaint(episodes, 1, lambda _, own=episodes[1]: own[0]))
each(
    "camera-frozen",
    "frames",
    frozen_half=lambda episodes: episodes[2].__setitem__(slice(14, None), [episodes[2][13]] * 14),
)
each("camera-colours", "frames", one_in_bgr=lambda episodes: repaint(episodes, 1, lambda rgb: rgb[..., ::-1]))
each("camera-colours", "frames", all_in_bgr=lambda e: [repaint(e, i, lambda rgb: rgb[..., ::-1]) for i in range(4)])
each("camera-stale-start", "frames", stale_start=lambda episodes: episodes[2].__setitem__(0, episodes[1][-1]))


def content(code, **changes):
    for name, change in changes.items():

        def plant(editor, change=change):
            with editor.rows() as rows:
                state, action = (np.array([row[key] for row in rows]) for key in (STATE, "action"))
                change(state, action)
                for row, *values in zip(rows, state.tolist(), action.tolist(), strict=True):
                    row[STATE], row["action"] = values
            editor.restat()

        FAULTS.append(Planted(name, code, plant, LAYOUTS))


content(
    "action-frozen",
    frozen_actions=lambda state, action: np.copyto(action[SECOND], action[30]),
    frozen_tail=lambda state, action: np.copyto(action[44:62], action[44]),
    zero_actions=lambda state, action: action.fill(0),
    stuck_joint=lambda state, action: action[SECOND, 1].fill(0.25),
)
content(
    "action-trails",
    one_behind=lambda state, action: np.copyto(action[31:62], state[30:61]),
    all_behind=lambda state, action: np.copyto(action, np.roll(state, 3, axis=0)),
    columns_swapped=lambda state, action: [
        np.copyto(a, b) for a, b in ((state, action.copy()), (action, state.copy()))
    ],
)
content("episode-reset", reset_inside=lambda *both: [np.copyto(each[46:62], each[0:16]) for each in both])


@fault("episode-duplicate")
def recorded_twice(editor):
    with editor.rows() as rows, editor.episodes() as episodes, editor.info() as info:
        for row, original in zip(rows[90:120], rows[:30], strict=True):
            row.update({key: original[key] for key in (STATE, "action")})
        rows.pop()
        episodes[3]["length"], info["total_frames"] = 30, 120
        if editor.v3:
            episodes[3]["dataset_to_index"] -= 1
            episodes[3][f"{WINDOW}/to_timestamp"] -= 0.1
    with editor.frames() as pictures:
        pictures[3] = pictures[0]
    editor.restat()


each("dtype-mismatch", "info", half_timestamps=lambda i: i["features"]["timestamp"].update(dtype="float16"))
each("picture-size", "info", colour_as_depth=lambda i: i["features"][CAMERA]["info"].update(is_depth_map=True))
each("task-order", "tasks", V3, indices_reversed=lambda rows: put(rows, "task_index", lambda index: 1 - index))
each("task-order", "tasks", indices_from_one=lambda rows: put(rows, "task_index", lambda index: index + 1))


@fault("file-stray", V3)
def empty_episode_file(editor):
    pq.write_table(pq.read_table(editor.episode_file)[:0], editor.episode_file.with_stem("file-001"))


@fault("video-start")
def late_first_frame(editor):
    encode(video(editor), [None, None, *(rgb for _, rgb in decode(video(editor)))])
