"""Counts the planted faults that manipkit finds, and those that robovet does.

Ours counts if it has the right code and names the joint or the camera. robovet's counts if `doctor` gives any new
warning or failure, or if `score` gives a faulty episode any new flag, whatever either says.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import manipkit
from benchmarks.camera_faults import CAMERA_FAULTS, videos_of
from benchmarks.row_faults import ROW_FAULTS, recorded, teleoperated

ROBOVET = Path(sys.executable).with_name("robovet")


class Judges:
    """Judges changed copies of one dataset against what each tool says of the unchanged one."""

    def __init__(self, clean):
        self.our_findings = manipkit.validate(clean)["findings"]
        self.their_checks, self.their_flags = robovet_complaints(clean)

    def judge(self, root, code, name, episodes):
        """Say whether manipkit finds a fault, whether robovet's `doctor` does, and whether its `score` does."""
        findings = manipkit.validate(root, workers=1)["findings"]
        ours = any(row["code"] == code and name in row["message"] and row not in self.our_findings for row in findings)
        checks, flags = robovet_complaints(root)
        is_flagged = any(episode in episodes for episode, _ in flags - self.their_flags)
        shutil.rmtree(root)
        return ours, bool(checks - self.their_checks), is_flagged


def robovet_complaints(root):
    """Give the checks that `doctor` does not pass, and each episode with each flag that `score` gives it."""
    with tempfile.TemporaryDirectory() as name:
        result = Path(name, "result")
        subprocess.run([ROBOVET, "doctor", root, "--json", result], capture_output=True, check=False)
        checks = json.loads(result.read_text())["results"]
        subprocess.run([ROBOVET, "score", root, "--csv", result], capture_output=True, check=True)
        scores = list(csv.DictReader(result.read_text().splitlines()))
    failed = {(check["check_id"], check["severity"]) for check in checks if check["severity"] in ("WARN", "FAIL")}
    return failed, {(int(row["episode_index"]), flag) for row in scores for flag in row["flags"].split("|") if flag}


def row_results(rows, folder):
    """Yield each fault in the rows with what `Judges.judge` says of one of its cases."""
    judges = Judges(rows.write(folder / "clean"))
    shutil.rmtree(folder / "clean")
    joint = rows.working_joints()[0]
    for fault in ROW_FAULTS:
        name = rows.names[joint] if fault.names_joint else ""
        for strength in fault.strengths:
            for scope in fault.scopes:
                faulty, episodes = fault.plant(rows, strength, scope, joint)
                yield fault, judges.judge(faulty.write(folder / "faulty"), fault.code, name, episodes)


def camera_results(folder):
    """Yield each fault in a simulated recording's videos with what `Judges.judge` says of one of its cases."""
    manipkit.collect("pick-object", folder / "recorded", episodes=12, size="320x240")
    manipkit.convert(folder / "recorded", folder / "filmed", to="v2.1")
    judges = Judges(folder / "filmed")
    for fault in CAMERA_FAULTS:
        for case in fault.cases:
            root = shutil.copytree(folder / "filmed", folder / "faulty")
            episodes = fault.plant_case(root, case)
            yield fault, judges.judge(root, fault.code, next(iter(videos_of(root))), episodes)


def main():
    """Print a row for each kind of fault."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="*", default=[], help="Real datasets, whose rows get the faults too.")
    options = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as name:
        sources = [row_results(rows, Path(name)) for rows in (teleoperated(seed=0), *map(recorded, options.rows))]
        for source in (*sources, camera_results(Path(name))):
            for fault, result in source:
                results.setdefault(fault.description, []).append(result)

    results["All"] = [result for cases in results.values() for result in cases]
    print("| Fault | Cases | manipkit | `robovet doctor` | `robovet score` |\n" + "|---" * 5 + "|")
    for description, cases in results.items():
        counts = " | ".join(str(sum(found)) for found in zip(*cases, strict=True))
        print(f"| {description} | {len(cases)} | {counts} |")


if __name__ == "__main__":
    main()
