"""A job that notes each start, and then does as its flags say."""

import argparse
import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("--folder", "--act", "--until"):
        parser.add_argument(flag)
    parser.add_argument("--deterministic", action="store_true")
    args = parser.parse_args()
    folder = Path(args.folder)
    with (folder.parent / "starts.txt").open("a") as starts:
        print(folder.name, os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES") or "-", file=starts)
    deadline = time.monotonic() + 60
    while args.until and not Path(args.until).exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    if args.act == "refuse":
        sys.exit("error: no such thing")
    if args.act == "raise":
        raise RuntimeError("a bug")
    if args.act == "restart" and not (folder / "restarted").exists():
        (folder / "restarted").touch()
        os._exit(os.EX_TEMPFAIL)
    if args.act == "die":
        os.kill(os.getpid(), 9)
