// The page and its filters live in the address's fragment, so every view can be bookmarked.

import { path, withQuery } from "./api.js";

export const link = (page, query) => withQuery(`#/${page}`, query);
export const jobLink = (id) => link(path`jobs/${id}`);
export const batchLink = (id) => link(path`batches/${id}`);

export function here() {
  const [, place, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [page, id] = place.split("/");
  return { place, page: page || "overview", id, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** This page's address, with some of its query changed, and from the first page of results. */
export function changed(query) {
  return link(here().place, { ...here().query, cursor: null, ...query });
}

export function go(address) {
  location.hash = address;
}

/** The key of a sign-in link. It is taken out of the address, and out of the tab's history. */
export function takeKey() {
  const key = location.hash.match(/^#key=(.*)$/)?.[1];
  if (key !== undefined) history.replaceState(null, "", location.pathname);
  return key;
}
