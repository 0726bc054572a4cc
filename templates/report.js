// Conveniences only: the report is complete without them.
"use strict";
(() => {
  const REACH = 14; // How near the pointer must be to a point, in pixels.
  const all = (selector) => [...document.querySelectorAll(selector)];
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const main = document.querySelector("main") ?? document.body;

  for (const block of all("pre, .to-copy")) {
    const text = block.textContent.trim().replace(block.matches("pre") ? /^$/ : /^\w+\.\s+/, "");
    const button = make("button", { className: "copy", type: "button", textContent: "Copy" });
    button.onclick = async () => {
      try {
        await navigator.clipboard.writeText(text);
        button.textContent = "Copied";
      } catch {
        getSelection().selectAllChildren(block);
        button.textContent = "Selected";
      }
      setTimeout(() => (button.textContent = "Copy"), 2000);
    };
    const holder = make("div", { className: "with-copy" });
    block.replaceWith(holder);
    holder.append(button, block);
  }

  // A figure carries its own points, in its description.
  const known = new Map();
  const pointsOf = (image) => {
    if (!known.has(image.src)) {
      const bytes = Uint8Array.from(atob(image.src.split(";base64,")[1] ?? ""), (letter) => letter.charCodeAt(0));
      const drawing = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
      known.set(image.src, JSON.parse(drawing.getElementsByTagName("dc:description")[0]?.textContent ?? "null"));
    }
    return known.get(image.src);
  };
  const said = ({ name, levels, values }, k) =>
    levels?.length === 0 ? "" : `\n${name}: ${levels?.[Math.round(values[k])] ?? values[k]}`;
  const tip = make("div", { className: "tip", hidden: true, role: "status" });
  const ring = make("div", { className: "ring", hidden: true });
  const hide = () => (tip.hidden = ring.hidden = true);

  function pointAt({ currentTarget: image, clientX, clientY }) {
    const points = pointsOf(image);
    if (!points) return;
    const frame = image.getBoundingClientRect();
    const [left, bottom, width, height] = points.box;
    const share = ({ values, limits: [low, high] }, k) => (values[k] - low) / (high - low);
    let nearest = { distance: REACH };
    points.rows.forEach((row, k) => {
      const x = frame.left + frame.width * (left + width * share(points.x, k));
      const y = frame.bottom - frame.height * (bottom + height * share(points.y, k));
      const distance = Math.hypot(x - clientX, y - clientY);
      if (distance < nearest.distance) nearest = { distance, row, k, x, y };
    });
    const { row, k, x, y } = nearest;
    if (k === undefined) return hide();
    (image.closest("dialog") ?? main).append(tip, ring);
    tip.textContent = `Row ${row}${said(points.x, k)}${said(points.y, k)}`;
    tip.hidden = ring.hidden = false;
    ring.style.translate = `${x}px ${y}px`;
    const across = Math.max(0, Math.min(x + 12, document.documentElement.clientWidth - tip.offsetWidth - 4));
    tip.style.translate = `${across}px ${y > tip.offsetHeight + 12 ? y - tip.offsetHeight - 10 : y + 12}px`;
  }
  const watch = (image) => Object.assign(image, { onpointermove: pointAt, onpointerleave: hide });

  const large = watch(make("img", { alt: "" }));
  const dialog = make("dialog", { className: "enlarged", ariaLabel: "Enlarged figure", onclose: hide });
  dialog.onclick = () => dialog.close();
  main.append(dialog);
  for (const panel of all(".panel")) {
    for (const image of [...panel.children]) {
      const button = make("button", { className: `enlarge ${image.className}`, type: "button", title: "Enlarge" });
      button.style.width = image.style.width;
      button.onclick = () => {
        Object.assign(large, { src: image.src, alt: image.alt });
        large.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
        dialog.replaceChildren(make("button", { className: "copy", type: "button", textContent: "Close" }), large);
        dialog.showModal();
      };
      button.append(watch(image));
      panel.append(button);
    }
  }

  const openTarget = () => document.getElementById(location.hash.slice(1))?.closest("details")?.toggleAttribute("open", true);
  addEventListener("hashchange", openTarget);
  openTarget();
  addEventListener("scroll", hide, { passive: true });
  addEventListener("beforeprint", () => {
    const closed = all("details:not([open])");
    closed.forEach((each) => (each.open = true));
    addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
  });
})();
