"""`results` on a sweep of a million members, each with three parameters and a value of three fields."""

import statistics
import tempfile
from pathlib import Path

from measure import ANAGRAMMER, once, report
from servers import peak_mebibytes, serve

MEMBERS = 1_000_000
HUNDRED = ",".join(str(number) for number in range(100))
FILL_RESULTS = str(Path(ANAGRAMMER).parent / "examples/fill_results")


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        state = f"{root}/state"
        with serve(state, "--capacity=0"):
            params = [f"--param={name}={HUNDRED}" for name in ("width", "depth", "seed")]
            once([ANAGRAMMER, "submit", "--state", state, *params, "--", "true"])
        once([FILL_RESULTS, state])

        for option, header_lines in [("--csv", 1), ("--json", 0)]:
            # A child's peak memory starts at its parent's, so this process must not read the table.
            command = ["sh", "-c", '"$@" | wc -l', "sh", ANAGRAMMER, "results", "1", option, "--state", state]
            with serve(state, "--capacity=0") as server:
                costs = [once(command) for _ in range(3)]
                server_peak = peak_mebibytes(server)
            if any(cost.output.strip() != str(MEMBERS + header_lines) for cost in costs):
                raise SystemExit(f"the table is not whole: {costs}")
            seconds = statistics.median(cost.seconds for cost in costs)
            client_peak = max(cost.megabytes for cost in costs)
            report(
                f"results {option}, a million members",
                f"{seconds:.2f} s, client {client_peak:.0f} MiB, server {server_peak:.0f} MiB",
                "3 s and 100 MiB",
                seconds <= 3 and max(client_peak, server_peak) <= 100,
            )


if __name__ == "__main__":
    main()
