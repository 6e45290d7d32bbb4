// The server joins the modules into one script, so their top-level names must differ, and each
// `import` must be one line.

import { startSurfaces } from "./a2ui/surface.js";
import { startActions } from "./actions.js";
import { startCanvases } from "./canvas.js";
import { startComforts } from "./comforts.js";
import { startNavigation } from "./navigation.js";
import { startRuns } from "./run.js";
import { startStreams } from "./streams.js";

startComforts();
startActions();
startSurfaces();
startStreams();
startRuns();
startCanvases();
startNavigation();
