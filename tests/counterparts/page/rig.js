// A home, a browser that is signed in to it, and a watch on all that the page loads and complains of.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

const PATIENCE = 120_000;
const SCREENS = { wide: { width: 1360, height: 850 }, phone: { width: 390, height: 800 } };

function findBrowser() {
  const places = process.env.PATH.split(delimiter).map((directory) => join(directory, "chromium"));
  return places.find(existsSync) ?? assert.fail("there is no `chromium` on the path; `tests/run` installs it");
}

export async function withRig({ program, guests, home }, scenario) {
  const work = mkdtempSync(join(tmpdir(), "plane-page-"));
  home ??= join(work, "home");
  const env = { ...process.env, PLANE_HOME: home, PLANE_USER: "tester" };
  const plane = async (...args) =>
    (await promisify(execFile)(program, args, { env, maxBuffer: 1 << 30 })).stdout.trim();
  const json = async (...args) => JSON.parse(await plane("--json", ...args));
  const browser = await chromium.launch({ executablePath: findBrowser(), args: ["--disable-gpu", "--disable-quic"] });
  const [servers, complaints] = [[], []];
  let origin;

  const rig = {
    work,
    plane,
    json,
    guests: resolve(guests),
    /** Offers the guests. `more` goes on in their section. */
    configure(more = "") {
      const offer = `[plugins.guests]\npath = ${JSON.stringify(rig.guests)}\nexpose = "*"\n`;
      writeFileSync(join(home, "config.toml"), `[server]\nlisten = "127.0.0.1:0"\n${offer}${more}`);
    },
    start: (node, input, ...flags) => plane("run", "-d", rig.guests, node, "--input", JSON.stringify(input), ...flags),
    /** Gives its `HOST:PORT`. */
    async serve(handler) {
      const server = createServer(handler).listen(0, "127.0.0.1");
      servers.push(server);
      await once(server, "listening");
      return `127.0.0.1:${server.address().port}`;
    },
    /** A browser of its own, which is not signed in. */
    async stranger() {
      const context = await browser.newContext({ viewport: SCREENS.wide, baseURL: origin, locale: "en-GB" });
      context.setDefaultTimeout(PATIENCE);
      const page = await context.newPage();
      page.on("pageerror", (error) => complaints.push(error.stack));
      page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && complaints.push(line.text()));
      page.on("request", (request) => {
        const isOwn = request.url().startsWith(`${origin}/`) && request.resourceType() !== "image";
        const isLocal = /^(file|data):|\/assets\/plane\.svg/.test(request.url());
        if (!isOwn && !isLocal) complaints.push(`it asked for ${request.url()}`);
      });
      return page;
    },
    /** Checks that the view fits a phone. */
    async see(page, name) {
      for (const [screen, size] of Object.entries(SCREENS).reverse()) {
        await page.setViewportSize(size);
        const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
        for (const colorScheme of process.env.PLANE_TEST_SHOTS ? ["dark", "light"] : []) {
          await page.emulateMedia({ colorScheme });
          const path = join(process.env.PLANE_TEST_SHOTS, `${name}-${screen}-${colorScheme}.png`);
          await page.screenshot({ path, animations: "disabled", caret: "initial" });
        }
        if (overflow > 0) complaints.push(`${name} is ${overflow} pixels too wide for a ${screen} screen`);
      }
    },
  };

  try {
    await plane("config");
    rig.configure();
    const link = await json("ui", "--no-open");
    origin = link.url;
    rig.page = await rig.stranger();
    await rig.page.goto(link.sign_in);
    await scenario(rig);
    assert.deepEqual(complaints, []);
  } catch (error) {
    console.error(complaints, rig.page?.url(), await rig.page?.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
    servers.forEach((server) => server.close().closeAllConnections());
    await plane("runtime", "stop");
    rmSync(work, { recursive: true });
  }
}

/** Waits until something that fits `selector` holds `text`. */
export function shows(page, selector, text) {
  return page.locator(selector, { hasText: text }).first().waitFor();
}

export function press(within, name) {
  return within.getByRole("button", { name, exact: true }).click();
}

export function follow(within, name) {
  return within.getByRole("link", { name, exact: true }).click();
}

/** Waits until there are just so many of something. */
export function counts(page, selector, count) {
  return page.waitForFunction(
    ([selector, count]) => document.querySelectorAll(selector).length === count,
    [selector, count],
  );
}
