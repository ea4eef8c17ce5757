// The questions of one eval, and what the model answered.

import { flag, offset, pager } from "../app/controls.js";
import { heading } from "../app/selection.js";
import { ask, snapshot } from "../app/source.js";
import { isOn, linkTo, state } from "../app/state.js";
import { badge, el, empty, facts, panel, toolbar } from "../shared/dom.js";

const PAGE = 25;

export async function samplesView() {
  const id = state().get("id");
  // One more than a page tells whether there is another.
  const { items } = await ask("samples", {
    eval: id,
    only_failed: isOn("only_failed"),
    offset: offset(),
    limit: PAGE + 1,
  });
  const shown = items.slice(0, PAGE);
  return [
    heading(`Samples of eval ${id}`, [
      el("a", { href: linkTo("accuracy") }, "Back to the scores"),
      snapshot && ". A report holds only an eval's first samples and its first failed ones.",
    ]),
    panel(
      toolbar(flag("Failed only", "only_failed")),
      shown.length > 0 ? shown.map(sample) : empty("No samples to show"),
      pager(PAGE, shown.length, items.length > PAGE),
    ),
  ];
}

/** @param {Sample} sample */
function sample({ doc_id, prompt, target, response, answer, passed }) {
  const verdict =
    passed === null ? badge("not graded", "plain") : passed ? badge("passed", "good") : badge("failed", "bad");
  const text = (/** @type {string} */ content) => el("pre", {}, content);
  return el(
    "article",
    { class: "entry" },
    el("h2", {}, `Question ${doc_id} `, verdict),
    facts([
      ["Prompt", text(prompt)],
      ["Response", text(response)],
      ["Answer taken", text(answer)],
      ["Expected", text(target)],
    ]),
  );
}
