// Saving files. None is ever opened: a blob has the console's origin, and with it the key.

import { path, post } from "../api.js";
import { h } from "./dom.js";

const LIFETIME = 60;

/** Through a signed link, so that the browser streams it to disk however large it is. */
export async function saveArtifact(job, name) {
  const { url } = await post(path`jobs/${job.id}/artifacts/${name}/url`, { expires: LIFETIME });
  // The link may name the public address, which need not be the one that this page came from.
  h("a", { href: `files/${url.split("/").slice(-2).join("/")}`, download: name }).click();
}

export function saveBlob(blob, name) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), LIFETIME * 1000);
}
