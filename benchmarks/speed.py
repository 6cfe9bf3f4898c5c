"""Every speed benchmark, one at a time: python benchmarks/speed.py DATA [PART]... It needs vLLM and TRL."""

import subprocess
import sys
from pathlib import Path

PARTS = ("end_to_end", "sampling", "annotating", "judging", "training", "interfaces", "scale", "growth")

if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "questions").is_dir():
        sys.exit(__doc__)
    failed = []
    for part in sys.argv[2:] or PARTS:
        print(f"\n## {part}", flush=True)
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{part}.py"), sys.argv[1]]).returncode:
            failed.append(part)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
