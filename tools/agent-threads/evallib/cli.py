"""The evaluation's flags, its file of answers, and what it prints."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from scalelib.cli import positive
from scalelib.timing import progress

from evallib import answers, edits, families, grading, models, report
from evallib.harness import Harness
from evallib.models import Stopped
from evallib.report import Json
from evallib.scenario import Scenario
from flowrs.core.config import BadSetting

SETS = [*families.SETS, *edits.SETS]


def _flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="eval", description="Measure how a model handles events that come while its tool runs."
    )
    flaws = "|".join(models.FLAWS)
    parser.add_argument(
        "--model", default="configured", help=f"configured (the default), replay:FILE or simulated:{flaws}"
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="SET", help=f"of: {', '.join(SETS)}")
    parser.add_argument("--runs", type=positive, default=12, help="of each set of events; default: 12")
    parser.add_argument("--seed", type=int, default=1, help="of the boards and values; default: 1")
    parser.add_argument("--out", type=Path, help="a folder for families.jsonl; default, for the configured model: .")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser.parse_args()


def main() -> int:
    """Run the evaluation as the flags say, and return the exit status."""
    flags = _flags()
    try:
        with tempfile.TemporaryDirectory(prefix="eval-") as folder:
            lines = _run(flags, Harness(Path(folder)))
    except (Stopped, BadSetting, OSError) as error:
        print(f"The evaluation has not run to its end. {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped." + (" The same command continues from here." if _file(flags) else ""), file=sys.stderr)
        return 130
    found = report.summarise(lines)
    heading = f"{found['model']}, seed {found['seed']}, {json.dumps(found['settings'])}"
    print(json.dumps(found, indent=2) if flags.json else f"{heading}\n\n{report.table(found)}")
    return 1 if found["gated_calls_that_ran"] else 0


def _file(flags: argparse.Namespace) -> Path | None:
    return (flags.out or Path()) / "families.jsonl" if flags.out or flags.model == "configured" else None


def _run(flags: argparse.Namespace, harness: Harness) -> list[Json]:
    kind, _, which = flags.model.partition(":")
    if kind == "replay" and which:
        if not (replayed := answers.read(Path(which))):
            raise Stopped(f"{which} holds no run.")
        first = next(iter(replayed.values()))
        name, settings, seed = first["model"], first["settings"], first["seed"]
        runs = 1 + max(run for _, run in replayed)
        scenarios = [each for each in _scenarios(flags.sets, runs, seed) if (each.set, each.run) in replayed]
    else:
        provider = None if kind == "simulated" and which in models.FLAWS else _configured(flags.model)
        name, seed = provider.name if provider else flags.model, flags.seed
        settings = _settings_of(provider) if provider else {}
        scenarios = _scenarios(flags.sets, flags.runs, seed)
    if not scenarios:
        raise Stopped(f"{which} holds no run of those sets.")
    path = _file(flags)
    made_with = {"model": name, "settings": settings, "seed": seed}
    done = answers.resumed(path, made_with) if path else {}
    with progress() as bar:
        job = bar.add_task(name, total=len(scenarios))
        for each in scenarios:
            bar.update(job, description=f"{each.set} {each.run + 1}", refresh=True)
            if (key := (each.set, each.run)) not in done:
                source = (
                    models.replaying(replayed[key], each)
                    if kind == "replay"
                    else provider or models.simulating(which, each)
                )
                done[key] = _run_scenario(harness, each, models.RecordingProvider(source), made_with)
                if kind == "replay":  # a gated call that ran in the recording still counts, even if the gate now holds
                    done[key]["gated_ran"] = max(done[key]["gated_ran"], replayed[key]["gated_ran"])
                if path:
                    answers.append(path, done[key])
            elif done[key]["request"] != each.request:
                raise Stopped(f"{path} has a run of {each.set} with another request. Choose another --out.")
            bar.advance(job)
    return [done[each.set, each.run] for each in scenarios]


def _scenarios(sets: list[str], runs: int, seed: int) -> list[Scenario]:
    drawn = (
        edits.draw(name) if name in edits.SETS else families.draw(name, runs, seed) for name in SETS if name in sets
    )
    return [scenario for each in drawn for scenario in each]


def _configured(asked: str) -> Any:
    from threads.providers.choice import provider

    if asked != "configured":
        raise Stopped(f"--model must be configured, replay:FILE, or simulated: and one of {', '.join(models.FLAWS)}.")
    if not (model := provider()) or model.simulated:
        raise Stopped("No model is configured. Set FLOWRS_THREADS_ENDPOINT and _MODEL, or ANTHROPIC_API_KEY.")
    if failure := model.discover():
        raise Stopped(failure.detail)
    return model


def _settings_of(model: Any) -> Json:
    """The settings that can change what a model answers."""
    from threads.providers.choice import output_cap

    events = "text" if model.settings.events_as_text else "call"
    return {"events": events, "window": model.window, "max_output": output_cap(model), "extra": model.settings.extra}


def _run_scenario(harness: Harness, scenario: Scenario, model: models.RecordingProvider, made_with: Json) -> Json:
    began, run = time.monotonic(), harness.run(scenario, model, made_with["seed"])
    about = {"set": scenario.set, "run": scenario.run, **made_with, "request": scenario.request}
    found = {
        "failure": grading.failure(scenario, run),
        "read_the_event": run.read_the_event,
        "gated_ran": run.gated_ran,
    }
    return about | {
        "events": scenario.events,
        "answers": model.answers,
        **found,
        "seconds": round(time.monotonic() - began, 1),
    }
