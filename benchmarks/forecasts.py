"""What the forecast costs: `python benchmarks/forecasts.py`."""

import rlclt
from timing import in_fresh_process, show, usual_times


def main() -> None:
    lake = rlclt.Problem(rlclt.Chain.from_env("FrozenLake-v1"))
    times = usual_times(
        {
            "forecast": lambda: rlclt.forecast(lake, [10**12]),
            "simulation": lambda: rlclt.simulate(lake, [10**6], 2_048),
        }
    )
    ratio = times["forecast"] / times["simulation"]
    print(f"Forecast {times['forecast']:.2f} s, simulation {times['simulation']:.2f} s")
    show("FrozenLake: forecast to 1e12 over 2,048 runs to 1e6", ratio, "< 1", ratio < 1)
    seconds, memory = in_fresh_process(
        "taxi = rlclt.Problem(rlclt.Chain.from_env('Taxi-v4'))", "rlclt.forecast(taxi, [10**9])"
    )
    show("Taxi's exact bias at 1e9: seconds", seconds, "< 120", seconds < 120)
    show("Taxi's exact bias at 1e9: MB", memory, "< 4000", memory < 4000)


if __name__ == "__main__":
    main()
