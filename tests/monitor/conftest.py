import pytest

import volmotion as vm


@pytest.fixture(scope="session")
def breathing():
    return vm.Breathing.simulate(3, 60)


@pytest.fixture(scope="session")
def cine(phantom, breathing):
    planes = [phantom.plane("sagittal"), phantom.plane("coronal")]
    return list(phantom.cine(breathing, planes, duration_s=24))


@pytest.fixture(scope="session")
def follow(phantom_model):
    def run(frames, **options):
        monitor = vm.MotionMonitor(phantom_model, horizon_s=0.4, **options)
        return [monitor.step(frame) for frame in frames]

    return run


@pytest.fixture(scope="session")
def steps(follow, cine):
    return follow(cine)
