// A job's artifacts. Only raster images are shown: HTML and SVG can carry script, so they can only be saved.

import { bytes, path } from "../api.js";
import { redraw } from "../screen.js";
import { act } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { saveArtifact } from "../ui/download.js";
import { size } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { button, card, facts, mono } from "../ui/widgets.js";

const RASTER = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"];
const PREVIEW_BYTES = 20_000_000;
const PREVIEWS = 24;

export class Files {
  #previews = new Map(); // by hash; null while it loads, or if it is no image after all
  #closed = false;

  card(job) {
    return (
      job.artifacts.length > 0 &&
      card(
        "Files",
        h(
          "div.files",
          job.artifacts.map((file) => this.#figure(job, file)),
        ),
      )
    );
  }

  close() {
    this.#closed = true;
    for (const address of this.#previews.values()) URL.revokeObjectURL(address);
  }

  #figure(job, file) {
    const wanted = RASTER.includes(file.media_type) && file.size <= PREVIEW_BYTES && this.#previews.size < PREVIEWS;
    if (wanted && !this.#previews.has(file.sha256)) this.#fetch(job, file);
    const [src, made] = [this.#previews.get(file.sha256), file.provenance];
    return h(
      "figure",
      { key: file.name, "aria-label": file.name },
      h(
        "div.preview",
        src ? h("img", { src, alt: file.name, onerror: () => this.#set(file, null) }) : [icon("file"), file.media_type],
      ),
      h(
        "figcaption",
        h("div", h("strong", file.name), h("small", size(file.size))),
        button("Download", () => act(() => saveArtifact(job, file.name))),
      ),
      h(
        "details",
        h("summary", "Provenance"),
        facts([
          ["Made by", `${made.tool}@${made.version}, attempt ${made.attempt}`],
          ["Provider", made.provider],
          ["Model", made.model],
          ["Reference", made.reference !== null && mono(JSON.stringify(made.reference))],
          ["SHA-256", mono(file.sha256)],
        ]),
      ),
    );
  }

  async #fetch(job, file) {
    this.#previews.set(file.sha256, null);
    const blob = await bytes(path`jobs/${job.id}/artifacts/${file.name}`).catch(() => null);
    // With a raster type, a browser never takes the content for SVG or HTML, whatever it is.
    if (blob && !this.#closed) this.#set(file, URL.createObjectURL(new Blob([blob], { type: file.media_type })));
  }

  #set(file, address) {
    URL.revokeObjectURL(this.#previews.get(file.sha256));
    this.#previews.set(file.sha256, address);
    redraw();
  }
}
