"""Short commands on a real Slurm, start to exit, beside a job array and beside job steps in one allocation."""

import os
import tempfile

from measure import ANAGRAMMER, once, report, side_by_side

COUNT = 10_000
# Slurm's own ways are timed on fewer, as each task costs them the same.
ARRAY_TASKS = 40
STEPS = 100


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = root
        array = once(["sbatch", "--wait", f"--array=1-{ARRAY_TASKS}", "--output=/dev/null", "--wrap=/bin/true"])
        array_rate = ARRAY_TASKS / array.seconds
        step = "srun --nodes=1 --ntasks=1 --exact --overlap /bin/true"
        steps = once(["salloc", "--ntasks=4", "sh", "-c", f"seq {STEPS} | xargs -P4 -I{{}} {step}"])
        step_rate = STEPS / steps.seconds
        report("a Slurm array of /bin/true", f"{array_rate:.2f} jobs/s")
        report("srun steps in one allocation", f"{step_rate:.1f} jobs/s")

        for count in [COUNT // 100, COUNT, COUNT * 10]:
            run = [ANAGRAMMER, "run", "--slurm", "--array", f"1-{count}", "--", "/bin/true"]
            (cost,) = side_by_side(run, runs=1 if count > COUNT else 5)
            rate = count / cost.seconds
            report(f"{count} times /bin/true, run --slurm", f"{cost.seconds:.2f} s, {rate:.0f} jobs/s")
            if count == COUNT:
                report("  beside the array", f"{rate / array_rate:.0f} times", "800 times", rate >= 800 * array_rate)
                report("  beside the steps", f"{rate / step_rate:.0f} times", "50 times", rate >= 50 * step_rate)


if __name__ == "__main__":
    main()
