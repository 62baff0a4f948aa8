"""Times the studio in Chromium, and watches both programs' memory.

python -m benchmarks.studio_speed NETWORK [PICTURES]        one slider, beside the generator alone
python -m benchmarks.studio_speed --live NETWORK [MINUTES]  a performance: frame rate, and how soon a control shows
"""

import contextlib
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from pythonosc.udp_client import SimpleUDPClient

from dnnlib.switches import keep_freed_memory
from tests.report.browser import open_tab
from training.inference.load import load_generator
from training.networks.interfaces import SamplingOptions

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
ROUNDS = 10
# From the slider's event until the picture is on the canvas and the next frame has been painted. No value comes twice.
SLIDE = """async (first, count) => {
    const [slider, command] = [document.querySelector("#directions input"), document.getElementById("command")];
    const times = [];
    let arrived;
    const observer = new MutationObserver(() => arrived());  // the command changes with its picture
    observer.observe(command, {childList: true});
    slider.step = "any";
    for (let index = first; index < first + count; index++) {
        const start = performance.now(), loaded = new Promise((resolve) => (arrived = resolve));
        slider.value = 2 * Math.sin(index + 1);
        slider.dispatchEvent(new Event("input"));
        await loaded;
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
        times.push(performance.now() - start);
    }
    observer.disconnect();
    return times;
}"""
# The microphone drives the speed, and OSC the truncation. At 0 the picture is one and the same, wherever it wanders.
LIVE = {
    "controls": [
        {"source": "mic level", "target": "speed", "low": 0.5, "high": 1.5, "smoothing": 0.1},
        {"source": "osc /truncation", "target": "truncation"},
    ]
}
# A pulsing tone stands in for the microphone.
LISTEN = """{
    const context = new AudioContext();
    const [tone, pulse] = [110, 2].map((frequency) => new OscillatorNode(context, {frequency}));
    const [volume, end] = [new GainNode(context, {gain: 0}), context.createMediaStreamDestination()];
    pulse.connect(volume.gain);
    tone.connect(volume).connect(end);
    [tone, pulse].forEach((each) => each.start());
    navigator.mediaDevices.getUserMedia = async () => end.stream;
    document.querySelector("[data-tab=live]").click();
    document.getElementById("microphone").click();
}"""
# In the output window: when each frame has been painted, and whether it is the picture that truncation 0 gives.
WATCH = """{
    const context = document.getElementById("picture").getContext("2d"), put = context.putImageData.bind(context);
    Object.assign(window, {painted: [], mean: null, last: null});
    context.putImageData = (pixels, x, y) => {
        put(pixels, x, y);
        last = Array.from({length: 500}, (_, index) => pixels.data[(index * 7919) % pixels.data.length]);
        const isMean = Boolean(mean) && last.every((level, index) => Math.abs(level - mean[index]) <= 2);
        requestAnimationFrame(() => setTimeout(() => painted.push([Date.now() / 1000, isMean])));
    };
}"""


@torch.no_grad()
def own_time(G, seed):
    start = time.perf_counter()
    G.sample([seed], torch.eye(1, G.shape.label_dim, device=G.device), SamplingOptions()).cpu()
    return (time.perf_counter() - start) * 1000


def resident_mib(processes):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().uss
    return total / 2**20


def browser_mib():
    return resident_mib(child for child in psutil.Process().children(recursive=True) if "chrom" in child.name())


@contextlib.contextmanager
def page_at(url, is_ready):
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        open_tab(CHROMIUM, profile, subprocess.DEVNULL) as tab,
    ):
        tab.call("Network.disable")  # the inspector would keep every picture
        tab.call("Emulation.setDeviceMetricsOverride", width=1366, height=768, deviceScaleFactor=1, mobile=False)
        tab.call("Page.navigate", url=url)
        while not tab.evaluate(is_ready):
            time.sleep(0.5)
        yield tab


@contextlib.contextmanager
def studio_of(network, folder):
    """Its process, its page, the page's address, and its port for OSC."""
    flags = f"--network={network}", f"--outdir={folder}", "--port=0", "--browser=0", "--osc=0"
    command = [sys.executable, "-m", "steadygan", "explore", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            port = next(int(found[1]) for line in server.stdout if (found := re.search(r"OSC on \S+:(\d+)", line)))
            with page_at(url, "document.querySelectorAll('#seed-grid img[src]').length == 24") as tab:
                yield psutil.Process(server.pid), tab, url, port
        finally:
            server.terminate()


def time_slider(folder, network, pictures="5000"):
    keep_freed_memory()  # as the studio does
    G, shown, alone, each = load_generator(network), [], [], max(int(pictures) // ROUNDS, 1)
    with studio_of(network, folder) as (server, tab, _, _):
        print("pictures  studio MiB  browser MiB")
        for done in range(0, each * ROUNDS, each):  # alternating, so that both meet the same machine
            shown += tab.evaluate(f"({SLIDE})({done}, {each})")
            time.sleep(0.5)
            alone += [own_time(G, seed) for seed in range(min(each, 20))]
            print(f"{done + each:8}  {resident_mib([server]):10.0f}  {browser_mib():11.0f}", flush=True)
    own, total = statistics.median(alone), statistics.median(shown)
    print(f"{G.shape.width}x{G.shape.height}: generator {own:.1f} ms, slider {total:.1f} ms, {total - own:+.1f} ms")


def perform(output, client, seconds):
    """The moments of all frames, and the milliseconds from each OSC packet to the first frame that shows it."""
    output.evaluate("painted.length = 0")
    sent, end = [], time.time() + seconds
    while time.time() < end:
        sent.append(time.time())
        for truncation, pause in ((0.0, 0.5), (1.0, 1.0)):
            client.send_message("/truncation", truncation)
            time.sleep(pause + random.random() / 10)  # so that packets come at any point of a frame
    painted = output.evaluate("painted")
    delays = [next((at - start for at, is_mean in painted if is_mean and at > start), np.inf) for start in sent]
    return np.array([at for at, _ in painted]), 1000 * np.array(delays)


def time_performance(folder, network, minutes="10"):
    shape = load_generator(network).shape
    label = next(iter(shape.class_names), "0") if shape.label_dim else None
    Path(folder, "studio.json").write_text(json.dumps({"picture": {"label": label}, "live": LIVE}))
    with (
        studio_of(network, folder) as (server, tab, url, port),
        page_at(f"{url}output.html", "Boolean(document.querySelector('#picture[width]'))") as output,
    ):
        client, rates, delays = SimpleUDPClient("127.0.0.1", port), [], []
        tab.call("Runtime.evaluate", expression=LISTEN, userGesture=True)
        output.evaluate(WATCH)
        client.send_message("/truncation", 0.0)
        time.sleep(3)
        output.evaluate("mean = last")
        client.send_message("/truncation", 1.0)
        time.sleep(2)
        assert tab.evaluate("document.querySelector('#meters meter').value") > 0, "the microphone is not heard"
        print("minute    fps  longest gap ms  control ms  studio MiB  browsers MiB")
        for done in range(1, ROUNDS + 1):
            frames, waits = perform(output, client, 60 * float(minutes) / ROUNDS)
            rates.append(1 / np.diff(frames).mean())
            delays += list(waits)
            timing = f"{rates[-1]:5.1f}  {1000 * np.diff(frames).max():14.0f}  {np.median(waits):10.0f}"
            memory = f"{resident_mib([server]):10.0f}  {browser_mib():12.0f}"
            print(f"{done * float(minutes) / ROUNDS:6.1f}  {timing}  {memory}", flush=True)
    median, most, worst = np.percentile(delays, [50, 95, 100], method="higher")
    print(f"{shape.width}x{shape.height}: {np.mean(rates):.1f} frames a second, and {min(rates):.1f} at the least")
    print(f"A control shows after {median:.0f} ms; 95% within {most:.0f} ms, and all within {worst:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1] == "--live":
            time_performance(scratch, *sys.argv[2:])
        else:
            time_slider(scratch, *sys.argv[1:])
