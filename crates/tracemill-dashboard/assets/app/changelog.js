// Entries of the changelog.

import { el, outsideLink } from "../shared/dom.js";

/** @param {Change[]} changes */
export function changeList(changes) {
  const item = (/** @type {Change} */ { config_keys, description, pr_link }) =>
    el(
      "li",
      {},
      description.join("; "),
      pr_link && [" ", outsideLink(pr_link, "Pull request")],
      config_keys.length > 0 && el("div", {}, el("small", {}, config_keys.join(", "))),
    );
  return changes.length > 0 && el("ul", { class: "list" }, changes.map(item));
}
