import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];

/** Opens a file in Chromium, and checks that it asks for nothing else. MUSTER_SCREENSHOT names a picture to keep. */
export async function openPage(file, check) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args: QUIET });
  try {
    const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, offline: true });
    const [url, requests, complaints] = [pathToFileURL(file).href, [], []];
    page.on("request", (request) => requests.push(request.url())).on("console", (said) => complaints.push(said.text()));
    await page.goto(url);
    if (process.env.MUSTER_SCREENSHOT) await page.screenshot({ path: process.env.MUSTER_SCREENSHOT, fullPage: true });
    await check(page);
    assert.deepEqual([requests, complaints], [[url], []]);
  } finally {
    await browser.close();
  }
}
