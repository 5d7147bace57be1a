"""Checks, times and tunes the CUDA rules. Needs nvcc and PyTorch; with --emulate, g++ and PyTorch.

Writes results.json, and tuning.jsonl for topi-build --tuning. The work is done in order of importance, and what does
not fit in the time is left out: first every case with the rules' own choices, then torch.compile, then the knobs.
"""

import argparse
import itertools
import json
import math
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import formulas
from models import Failure, Model, emulator_compiler, gpu_compiler

HERE = Path(__file__).resolve().parent
LEAST_GAIN = 1.03

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--emulate", action="store_true", help="check on the CPU; nothing is reported about speed")
parser.add_argument("--seconds", type=float, help="start nothing new after this long (420 on a GPU)")
options = parser.parse_args()
started = time.monotonic()
seconds = options.seconds or (math.inf if options.emulate else 420)
device = "cpu" if options.emulate else "cuda"
plan = json.loads((HERE / "cases.json").read_text())


def has_time(share=1):
    return time.monotonic() - started < share * seconds


def elapsed(action, repeats):
    """Milliseconds for each of several calls."""
    if options.emulate:
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1e3
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        action()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / repeats


def measure(action):
    """The median of five rounds of about 10 ms, after a call to warm up."""
    action()
    repeats = max(1, min(200, int(10 / max(elapsed(action, 1), 1e-3))))
    return statistics.median(elapsed(action, repeats) for _ in range(1 if options.emulate else 5))


def inputs_of(case):
    torch.manual_seed(1)
    return [(torch.rand(shape, device=device) * 2 - 1).to(getattr(torch, case["dtype"])) for shape in case["inputs"]]


def checked_model(case, variant, inputs):
    model = Model(libraries[case["name"], variant].result(), inputs, case["outputs"])
    model.check(getattr(formulas, case["formula"])(*[tensor.double() for tensor in inputs]))
    return model


def build(case, variant):
    folder = HERE / case["name"] / str(variant)
    compile_model(folder / "model.cu", folder / "model.so")
    return folder / "model.so"


def race(case):
    inputs = inputs_of(case)
    model = checked_model(case, 0, inputs)
    moved = sum(tensor.numel() * tensor.element_size() for tensor in inputs + model.outputs)
    source, target = (torch.empty(moved // 2, dtype=torch.uint8, device=device) for _ in range(2))
    return {
        "ours": measure(model.run),
        "eager": measure(lambda: getattr(formulas, case["formula"])(*inputs)),
        "copy": measure(lambda: target.copy_(source)),
    }


def race_compiled(case):
    inputs = inputs_of(case)
    torch.compiler.reset()
    compiled = torch.compile(getattr(formulas, case["formula"]), backend="eager" if options.emulate else "inductor")
    try:
        return measure(lambda: compiled(*inputs))
    except Exception as error:  # a host without Triton still gets the other figures
        print(f"{case['name']}: torch.compile failed: {str(error).splitlines()[0]}")
        return None


def try_variant(case, variant):
    """A tuning record. A variant is kept only if it wins twice, measured in turns with the rules' own choice."""
    record = {"version": 1, "target": "cuda", "engine": plan["arch"], **case["variants"][variant - 1]}
    inputs = inputs_of(case)
    usual = Model(libraries[case["name"], 0].result(), inputs, case["outputs"])
    try:
        model = checked_model(case, variant, inputs)
    except Failure as failure:
        failures.append(f"{case['name']} with {record['knobs']}: {failure}")
        return {**record, "outcome": "failed"}
    speedup = measure(usual.run) / measure(model.run)
    if speedup > LEAST_GAIN:
        speedup = min(speedup, measure(usual.run) / measure(model.run))
        result = results[case["name"]]
        result["tuned"] = min(result.get("tuned", math.inf), result["ours"] / speedup)
    return {**record, "outcome": "kept" if speedup > LEAST_GAIN else "slower", "speedup": round(speedup, 3)}


def table():
    columns = ["ours", "tuned", "eager", "compile", "copy"]
    lines = [f"{'milliseconds':26}" + "".join(f"{column:>9}" for column in columns) + "  rate"]
    for case in passed:
        result = results[case["name"]]
        best = min(result["ours"], result.get("tuned", math.inf))
        rate = f"{2e-9 * case['work'] / best:.1f} TFLOP/s" if "work" in case else f"{result['copy'] / best:.0%} of copy"
        cells = "".join(f"{result[column]:9.3f}" if result.get(column) else f"{'-':>9}" for column in columns)
        lines.append(f"{case['name']:26}{cells}  {rate}")
    return "\n".join(lines)


if not options.emulate and not torch.cuda.is_available():
    raise SystemExit("PyTorch finds no GPU; to check on the CPU, write the folder with --small and pass --emulate")
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
compile_model = emulator_compiler(HERE / "emulator", plan["emulatorFlags"]) if options.emulate else gpu_compiler()

# One variant of each case in turn, so that a shortage of time costs all cases alike.
turns = itertools.zip_longest(*[[(case, i) for i in range(1 + len(case["variants"]))] for case in plan["cases"]])
jobs = [job for turn in turns for job in turn if job]
pool = ThreadPoolExecutor(max(1, (os.cpu_count() or 2) - 1))
libraries = {(case["name"], variant): pool.submit(build, case, variant) for case, variant in jobs}

results, records, failures = {}, [], []
for case in itertools.takewhile(lambda _: has_time(), plan["cases"]):
    try:
        results[case["name"]] = race(case)
        print(f"{case['name']}: right ({', '.join(case['rules'])})", flush=True)
    except Failure as failure:
        failures.append(f"{case['name']}: {failure}")
passed = [case for case in plan["cases"] if case["name"] in results]
for case in itertools.takewhile(lambda _: has_time(0.6), passed):
    results[case["name"]]["compile"] = race_compiled(case)
for case, variant in itertools.takewhile(lambda _: has_time(), jobs):
    if variant > 0 and case["name"] in results:
        records.append(try_variant(case, variant))
pool.shutdown(cancel_futures=True)

report = table()
if not options.emulate:
    machine = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    (HERE / "results.json").write_text(json.dumps({**machine, "milliseconds": results}, indent=1))
    (HERE / "tuning.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    print(f"\n{machine['gpu']}, PyTorch {machine['torch']}, without TF32\n{report}")
    print(f"\nUse the records with: topi-build MODEL --target cuda --arch {plan['arch']} --tuning tuning.jsonl")
print(f"{len(passed)} of {len(plan['cases'])} cases are right; tried {len(records)} of {len(jobs) - len(plan['cases'])} variants")
for failure in failures:
    print(f"FAILED {failure}")
raise SystemExit(1 if failures else 0)
