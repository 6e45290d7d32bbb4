// Prints how soon the page shows an event, opens a large run and pans. It is meant for a release build.

import { shows } from "./rig.js";

const at = (figures, share) => figures.toSorted((a, b) => a - b)[Math.floor((figures.length - 1) * share)].toFixed(1);

async function latency({ page, start, plane }) {
  const run = await start("web_grow", { deep: 100, pause_ms: 100 });
  await page.goto(`/runs/${run}`);
  await shows(page, ".tile", "#5");
  await page.evaluate(() => {
    window.drawn = [];
    const note = () => window.drawn.push([Number(document.getElementById("moment").dataset.at), Date.now()]);
    document.addEventListener("drawn", note);
  });
  await page.waitForFunction(() => document.querySelector("#heading .pill.done"), null, { polling: 1000 });
  const drawn = await page.evaluate(() => window.drawn);
  const events = (await plane("events", run, "--json")).split("\n").map((line) => JSON.parse(line));
  const delays = events
    .slice(drawn[0][0] + 1)
    .map(({ seq, time }) => drawn.find(([last]) => last >= seq)[1] - Date.parse(time));
  console.log(`an event is on the page after ${at(delays, 0.5)} ms (median), ${at(delays, 0.99)} ms (99%)`);
}

async function opening({ page, plane, guests }, shape, count) {
  await plane("run", guests, "web_grow", `--${shape}`, String(count));
  const times = [];
  for (let round = 0; round < 3; round++) {
    await page.goto("about:blank");
    await page.goto("/runs/last");
    times.push(
      await page.evaluate(
        () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))),
      ),
    );
  }
  const frames = await page.evaluate(async () => {
    const stamps = [];
    while (stamps.length < 120) {
      const turn = { deltaY: stamps.length < 60 ? 5 : -5, bubbles: true, cancelable: true };
      document.querySelector(".canvas").dispatchEvent(new WheelEvent("wheel", turn));
      stamps.push(await new Promise(requestAnimationFrame));
    }
    return stamps.slice(1).map((stamp, index) => stamp - stamps[index]);
  });
  const opens = `opens in ${times[0].toFixed(0)} ms at first, then in ${at(times.slice(1), 1)} ms`;
  console.log(`${count} nodes, ${shape}: ${opens}; a frame of panning takes ${at(frames, 0.95)} ms (95%)`);
}

export async function speed(rig) {
  await latency(rig);
  await opening(rig, "wide", 10_000);
  await opening(rig, "deep", 10_000);
  await opening(rig, "wide", Number(process.env.PLANE_TEST_NODES ?? 1_000_000));
}
