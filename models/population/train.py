"""Make the shipped population model from phantom subjects.

    python models/population/train.py --out FOLDER

Each subject's model is kept in the folder, so a second run goes on where the first stopped.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import volmotion as vm

SEEDS, N_PHASES = range(100, 125), 6


def subject_model(seed: int, folder: Path) -> vm.MotionModel:
    path = folder / f"seed_{seed}.vmm"
    if not path.exists():
        phantom = vm.Phantom(seed)
        masks = phantom.masks()
        structures = {name: masks[name] for name in ("tumour", "liver", "lungs")}
        vm.save_model(vm.fit_subject_model(phantom.scan(N_PHASES), reference=0, structures=structures), path)
    return vm.load_model(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="folder for the subjects and the result")
    folder = parser.parse_args().out
    population = vm.fit_population_model([subject_model(seed, folder) for seed in SEEDS], progress=True)
    vm.save_population(replace(population, simulated=True), folder / "population.safetensors", overwrite=True)


if __name__ == "__main__":
    main()
