// Drives the web page in Chromium: node main.js SCENARIO PLANE GUESTS.wasm [HOME]
//
// With PLANE_TEST_SHOTS set to a directory, it leaves pictures of each view there.

import * as a2ui from "./a2ui.js";
import * as flows from "./flows.js";
import * as hostile from "./hostile.js";
import { withRig } from "./rig.js";
import * as speed from "./speed.js";

const [scenario, program, guests, home] = process.argv.slice(2);
await withRig({ program, guests, home }, { ...a2ui, ...flows, ...hostile, ...speed }[scenario]);
