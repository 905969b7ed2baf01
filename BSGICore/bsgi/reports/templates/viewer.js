// The controls of each viewer. They only set attributes of its drawing, so a saved figure is what the screen shows.
document.querySelectorAll(".viewer").forEach((viewer, index) => {
  const FIGURE_SCALE = 3; // 3,000 pixels wide: over 400 dpi across a journal's page
  const [form, drawing] = viewer.children;
  const { low, high, invert, choice, png, svg } = form.elements;
  const [floor, ceiling] = [+viewer.dataset.floor, +viewer.dataset.ceiling];
  const narrowest = (ceiling - floor) / 500;
  const all = (selector) => drawing.querySelectorAll(selector);
  const set = (selector, name, value) => all(selector).forEach((part) => part.setAttribute(name, value));
  const show = (part, shown) => part.setAttribute("display", shown ? "inline" : "none");

  // Two viewers that open on the same window have the same IDs, and must now move apart.
  for (const part of all("[id]")) {
    for (const name of ["filter", "fill"]) set(`[${name}="url(#${part.id})"]`, name, `url(#${part.id}-${index})`);
    part.id += `-${index}`;
  }

  function draw() {
    const [from, to, sign] = [+low.value, +high.value, invert.checked ? -1 : 1];
    set("feComponentTransfer > *", "amplitude", (sign * (ceiling - floor)) / (to - from));
    set("feComponentTransfer > *", "offset", (sign * (floor - from)) / (to - from) + invert.checked);
    const [paper, ink] = invert.checked ? ["#fff", "#000"] : ["#000", "#fff"];
    drawing.setAttribute("color", ink);
    set(".paper", "fill", paper);
    set(".paper-stop", "stop-color", paper);
    set(".haloed", "stroke", paper);
    const digits = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
    all(".window")[0].textContent = `${digits(from)} to ${digits(to)}`;
    all("[data-choice]").forEach((part) => show(part, part.dataset.choice === choice.value));
    for (const box of form.querySelectorAll("[name=overlay]"))
      all(`[data-overlay=${box.value}]`).forEach((part) => show(part, box.checked));
  }

  function moveWindow(from, to) {
    low.value = Math.min(from, ceiling - narrowest);
    high.value = Math.max(to, +low.value + narrowest);
    draw();
  }

  form.oninput = ({ target }) => moveWindow(target === high ? Math.min(low.value, high.value - narrowest) : +low.value, +high.value);
  form.onreset = () => setTimeout(draw);
  form.hidden = false;

  drawing.onpointerdown = (start) => {
    if (start.button || start.pointerType === "touch") return; // a finger scrolls the page
    const [from, to] = [+low.value, +high.value];
    drawing.setPointerCapture(start.pointerId);
    drawing.onpointermove = ({ clientX, clientY }) => {
      const width = (to - from) * 2 ** ((start.clientX - clientX) / 200);
      const middle = (from + to) / 2 + ((to - from) * (clientY - start.clientY)) / 400;
      moveWindow(middle - width / 2, middle + width / 2);
    };
    drawing.onlostpointercapture = () => (drawing.onpointermove = null);
  };

  // The figure leaves the page, so it takes the page's caveat with it. What is switched off stays behind.
  function figure() {
    const copy = drawing.cloneNode(true);
    copy.querySelectorAll("[display=none]").forEach((part) => part.remove());
    const size = copy.viewBox.baseVal;
    const caveat = document.querySelector(".caveat strong") ?? document.querySelector(".brand span");
    for (const line of caveat.textContent.match(/\S.{0,160}(?=\s|$)/g)) {
      const text = copy.appendChild(document.createElementNS(copy.namespaceURI, "text"));
      text.textContent = line;
      text.setAttribute("x", 12);
      text.setAttribute("y", (size.height += 18) - 9);
    }
    copy.setAttribute("width", size.width);
    copy.setAttribute("height", size.height);
    const source = new XMLSerializer().serializeToString(copy).replace(/[\0-\x08\v\f\x0e-\x1f]/g, ""); // not in XML
    return new Blob([source], { type: "image/svg+xml" });
  }

  function download(blob, ending) {
    const name = `${document.title} ${viewer.dataset.name}`.match(/[\p{L}\p{N}]+/gu).join("-").slice(0, 100);
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: `${name}.${ending}` }).click();
  }

  svg.onclick = () => download(figure(), "svg");
  png.onclick = async () => {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(figure()) });
    await image.decode();
    const size = { width: FIGURE_SCALE * image.width, height: FIGURE_SCALE * image.height };
    const canvas = Object.assign(document.createElement("canvas"), size);
    canvas.getContext("2d").drawImage(image, 0, 0, size.width, size.height);
    canvas.toBlob((blob) => download(blob, "png"));
  };
});
