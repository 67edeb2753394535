import { chart, startChart } from "./chart.js";
import { startDetail } from "./detail.js";
import { startInput } from "./input.js";
import { drawSummary } from "./summary.js";

drawSummary();
startChart();
startDetail();
startInput();
chart.focus({ preventScroll: true, focusVisible: false });
