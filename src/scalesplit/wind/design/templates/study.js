for (const map of document.querySelectorAll(".map")) {
  const [choice, drawing, readout] = ["select", "svg", "output"].map(name => map.querySelector(name));
  const show = () => map.querySelectorAll(".layer").forEach((layer, index) => {
    layer.classList.toggle("hidden", index !== (choice?.selectedIndex ?? 0));
  });
  // A browser may restore an earlier choice when the page is loaded again.
  window.addEventListener("pageshow", show);
  choice?.addEventListener("change", show);

  // The pointer's coordinates are what --probe takes.
  drawing.addEventListener("pointermove", event => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(drawing.getScreenCTM().inverse());
    const digits = Math.max(0, Math.ceil(Math.log10(frame.zoom)));
    const [x, y] = [frame.west + point.x / frame.zoom, frame.top - point.y / frame.zoom];
    readout.textContent = event.target.tagName === "image" ? `x = ${x.toFixed(digits)}, y = ${y.toFixed(digits)} m` : "";
  });
  drawing.addEventListener("pointerleave", () => { readout.textContent = ""; });
}
