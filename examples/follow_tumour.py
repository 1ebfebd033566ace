"""Fit a model to a simulated 4D MRI, then follow the tumour in a cine and forecast it.

With real data, `vm.read_scan`, `vm.read_structures` and `vm.read_cine` take the phantom's place.
"""

import numpy as np

import volmotion as vm

HORIZON_S = 0.4

phantom = vm.Phantom(seed=1)
grid = phantom.grid((48, 64, 80))
tumour = phantom.masks(grid=grid)["tumour"]
model = vm.fit_subject_model(phantom.scan(4, grid), reference=0, structures={"tumour": tumour})

breathing = vm.Breathing.simulate(seed=1, duration_s=21)
cine = phantom.cine(breathing, [phantom.plane("sagittal"), phantom.plane("coronal")], duration_s=20)

centre_mm = [tumour.centroid_mm]
monitor = vm.MotionMonitor(model, horizon_s=HORIZON_S)
late_mm, forecast_mm = [], []
for frame in cine:
    step = monitor.step(frame)
    if step.status != "ok":
        continue
    truth_mm = phantom.move_points(centre_mm, breathing.pose(step.ahead.time_s))
    late_mm.append(vm.target_registration_error(step.now.move_points(centre_mm), truth_mm))
    forecast_mm.append(vm.target_registration_error(step.ahead.move_points(centre_mm), truth_mm))

print(f"Simulated tumour, {HORIZON_S} s ahead")
print(f"Without a forecast: {np.mean(late_mm):.2f} mm")
print(f"With the forecast:  {np.mean(forecast_mm):.2f} mm")
print(f"Last forecast mask: {step.ahead.mask('tumour').volume_ml:.1f} ml, {step.status}")
