for (const control of document.querySelectorAll(".checkpoints")) {
  const slider = control.querySelector("input");
  const frames = [...control.querySelectorAll(".frame")];
  const show = () => {
    frames.forEach((frame, index) => (frame.hidden = index !== slider.valueAsNumber));
    const n = frames[slider.valueAsNumber].dataset.n;
    control.querySelector("output").textContent = n;
    slider.setAttribute("aria-valuetext", `n = ${n}`);
  };
  slider.addEventListener("input", show);
  show();
}
