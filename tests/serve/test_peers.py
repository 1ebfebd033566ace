"""Other people's clients drive the server."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import ismrmrd
import numpy as np
import pyigtl
import pytest
from ismrmrd.serialization import ConfigFile, ProtocolDeserializer, ProtocolSerializer

import volmotion as vm
from volmotion.monitor.gating import Gate

EXAMPLES = Path("/usr/share/doc/openigtlink-examples/examples")
TO_RAS = np.diag([-1.0, -1, 1, 1])


def image_message(frame, system="lps", version=1, start_s=0.0):
    affine = TO_RAS @ frame.grid.affine if system == "ras" else frame.grid.affine
    message = pyigtl.ImageMessage(frame.array, affine, system, frame.time_s + start_s, "any name")
    message.header_version, message.metadata = version, {"note": "any"} if version > 1 else {}
    return message


@contextmanager
def pyigtl_client(port):
    client = pyigtl.OpenIGTLinkClient("127.0.0.1", port)
    try:
        yield client
    finally:
        client.stop()


@pytest.mark.parametrize(("system", "version", "start_s"), [("lps", 1, 0.0), ("ras", 2, 1.8e9)])
def test_pyigtl_gets_the_forecast_and_only_while_it_is_ok(
    start, frames, steps, tumour_ras, system, version, start_s
):
    live = start()
    with pyigtl_client(live.port) as client:
        for frame, step, expected in zip(frames[:24], steps, tumour_ras, strict=False):
            client.send_message(image_message(frame, system, version, start_s))
            status = client.wait_for_message("status", 60)
            assert re.fullmatch(
                rf"{step.status}: .+ uncertainty_mm=[\d.]+ horizon_s=0.4 dropped=0", status.string
            )
            assert status.timestamp == pytest.approx(frame.time_s + start_s, abs=1e-6, rel=0)
            others = client.get_latest_messages()
            assert [message.device_name for message in others] == ["tumour"] * (step.status == "ok")
            for message in others:
                assert message.matrix[:3, 3] == pytest.approx(expected, abs=0.01)
                assert (message.matrix[:3, :3] == np.eye(3)).all()


def test_pyigtl_survives_every_message_and_images_sit_right_in_ras(warm, frames, steps, phantom_model):
    live, sender = warm(gate=Gate(phantom_model))
    with pyigtl_client(live.port) as client:
        client.send_message(pyigtl.StringMessage("volume, field,tumour_mask", device_name="request"))
        client.send_message(pyigtl.StringMessage("spleen_mask", device_name="request"))
        assert "volume, field, tumour_mask" in client.wait_for_message("error", 60).string
        sender.ask(frames[20])
        assert client.wait_for_message("status", 60).string.startswith("ok")
        got = {message.device_name: message for message in client.get_latest_messages()}
        live.stop()
        assert client.wait_for_message("status", 60).string == "stale: The server is stopping."
        assert client.wait_for_message("beam", 60).string == "off"
    assert set(got) == {"tumour", "tumour_mask", "volume", "field", "beam"}
    ahead = steps[20].ahead
    for name in ("tumour_mask", "volume", "field"):
        assert got[name].world_coordinate_system == "ras"
        assert np.allclose(
            got[name].ijk_to_world_matrix, TO_RAS @ phantom_model.reference.grid.affine, atol=1e-3
        )
    assert np.allclose(got["volume"].image, ahead.volume().array, atol=1e-3 * got["volume"].image.max())
    assert np.allclose(got["field"].image, ahead.field().itk_field() * (-1, -1, 1), atol=0.01)
    centre = got["tumour_mask"].ijk_to_world_matrix @ [
        *np.argwhere(got["tumour_mask"].image).mean(0)[::-1],
        1,
    ]
    assert centre[:3] == pytest.approx(got["tumour"].matrix[:3, 3], abs=2)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    if not (shutil.which("g++") and EXAMPLES.is_dir() and Path("/usr/include/openigtlink").is_dir()):
        pytest.skip("needs Debian's g++, libopenigtlink-dev and openigtlink-examples")
    folder = tmp_path_factory.mktemp("examples")
    for source in (EXAMPLES / "Imager/ImagerClient.cxx", EXAMPLES / "Receiver/ReceiveClient.cxx"):
        options = ["-w", "-I/usr/include/openigtlink", "-lOpenIGTLink", "-o", folder / source.stem]
        subprocess.run(["g++", source, *options], check=True)
    return folder


def test_cpp_receiver_reads_positions_and_status(examples, warm, frames, tumour_ras):
    live, sender = warm()
    command = [examples / "ReceiveClient", "127.0.0.1", str(live.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as receiver:
        try:
            live.logs("connected", 2)
            sender.ask(frames[20])
            live.stop()
            said = receiver.communicate(timeout=60)[0]
        finally:
            receiver.kill()
    # It prints a message only if the CRC is right.
    assert re.findall(r"String: (\w+):", said) == ["ok", "stale"]
    rows = re.findall(r"^[01], [01], [01], (\S+)$", said, re.MULTILINE)
    assert np.array(rows[:3], float) == pytest.approx(tumour_ras[20], abs=0.01)


def test_cpp_imager_is_answered_but_its_pictures_are_not_the_patient(examples, start, frames):
    live = start()
    listener = live.connect()
    command = [examples / "ImagerClient", "127.0.0.1", str(live.port), "20", EXAMPLES / "Imager/img"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as imager:
        try:
            answers = [listener.answer() for _ in range(4)]
        finally:
            imager.kill()
    assert all(set(answer) == {"status"} for answer in answers)
    assert all(answer["status"].text().startswith("unreliable") for answer in answers)
    # It sends every timestamp as 0.
    assert answers[-1]["status"].time_s > 0


def test_ismrmrd_serializer_gives_the_same_run(start, frames, steps):
    live = start(tick_ms=2.5)
    with socket.create_connection(("127.0.0.1", live.port), 60) as link, link.makefile("rwb") as stream:
        writer, answers = ProtocolSerializer(stream), ProtocolDeserializer(stream).deserialize()
        writer.serialize(ConfigFile("default"))
        writer.serialize(ismrmrd.Waveform.from_array(np.ones((2, 5), np.uint32)))
        for frame, step in zip(frames[:24], steps, strict=False):
            grid = frame.grid
            axes = dict(
                zip(("read_dir", "phase_dir", "slice_dir"), map(tuple, grid.direction.T), strict=True)
            )
            writer.serialize(
                ismrmrd.Image.from_array(
                    frame.array,
                    position=tuple(grid.centre_mm),
                    field_of_view=tuple(grid.size * grid.spacing_mm),
                    acquisition_time_stamp=round((40_000 + frame.time_s) * 400),
                    **axes,
                )
            )
            stream.flush()
            assert next(answers).startswith(f"{step.status}: ")
        writer.close()
        assert list(answers) == []
    live.stop()
    timeline = vm.read_run(live.folder).timeline
    assert timeline.times_s - 40_000 == pytest.approx([frame.time_s for frame in frames[:24]])
    assert np.allclose(timeline.coefficients[1], [step.ahead.coefficients for step in steps[:24]], atol=0.01)
