"use strict";
const slices = JSON.parse(document.getElementById("slices").textContent);
const [channelChoice, planeChoice, stepSlider] = ["channel", "plane", "step"].map((id) =>
  document.getElementById(id),
);

function label(view, scale, texts) {
  view.querySelectorAll(`.${scale} span`).forEach((span, index) => {
    span.textContent = texts[index];
  });
}

function show() {
  const channel = slices.channels[channelChoice.selectedIndex];
  const plane = slices.planes[planeChoice.selectedIndex];
  const index = stepSlider.valueAsNumber;
  const count = slices.steps.length;
  const limit = channel.errors[index];
  const field = [channel.range[0], channel.name, channel.range[1]];
  const scales = [field, field, [`-${limit}`, "error", limit]];
  document.getElementById("shown-step").textContent = slices.steps[index];
  document.querySelector(".views").classList.toggle("flat", plane.aspect > 3);
  document.querySelectorAll(".view").forEach((view, kind) => {
    // A strip holds all steps, one below another; the slider moves it behind its window.
    Object.assign(view.querySelector(".slice").style, {
      aspectRatio: Math.min(Math.max(plane.aspect, 0.4), 10),
      backgroundImage: `url(${channel.strips[planeChoice.selectedIndex][kind]})`,
      backgroundSize: `100% ${100 * count}%`,
      backgroundPositionY: `${(100 * index) / Math.max(count - 1, 1)}%`,
    });
    view.querySelector(".ramp").style.background = `linear-gradient(to right, ${slices.ramps[kind]})`;
    label(view, "across", [plane.edges[0], plane.axes[0], plane.edges[1]]);
    label(view, "up", [plane.edges[3], plane.axes[1], plane.edges[2]]);
    label(view, "values", scales[kind]);
  });
}

for (const control of [channelChoice, planeChoice, stepSlider]) {
  control.addEventListener("input", show);
  control.addEventListener("change", show);
}
show();
