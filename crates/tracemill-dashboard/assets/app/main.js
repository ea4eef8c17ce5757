// The frame of the page, and which view its address means.

import { el, empty, notice } from "../shared/dom.js";
import { accuracyView } from "../views/accuracy.js";
import { bestView } from "../views/best.js";
import { frontierView } from "../views/frontier.js";
import { historyView } from "../views/history.js";
import { pointView } from "../views/point.js";
import { runView } from "../views/run.js";
import { samplesView } from "../views/samples.js";
import { sweepsView } from "../views/sweeps.js";
import { own, Refusal } from "./data.js";
import { ask, snapshot } from "./source.js";
import { currentView, linkTo, state } from "./state.js";

/** @type {Record<string, { title: string, under?: string, draw: (overview: Overview) => Promise<Child> }>} */
const VIEWS = {
  frontier: { title: "Frontier", draw: frontierView },
  best: { title: "Best deployment", draw: bestView },
  history: { title: "History", draw: historyView },
  accuracy: { title: "Accuracy", draw: accuracyView },
  sweeps: { title: "Sweeps", draw: sweepsView },
  point: { title: "Point", under: "frontier", draw: pointView },
  samples: { title: "Samples", under: "accuracy", draw: samplesView },
  run: { title: "Run", under: "sweeps", draw: runView },
};

const pageTitle = document.title;
const tabs = new Map(
  Object.entries(VIEWS)
    .filter(([, { under }]) => !under)
    .map(([name, { title }]) => [name, el("a", { id: `view:${name}` }, title)]),
);
const main = el("main", { tabindex: -1 });
const omissions = snapshot?.notes.length ? notice("warn", `This report is full. ${snapshot.notes.join(" ")}`) : null;
/** The view that is on the page, with what it is about. */
let shownPlace = "";
/** @type {Overview | undefined} */
let overview;
let drawings = 0;

async function draw() {
  const drawing = ++drawings;
  const [name, place] = [currentView(), `${currentView()} ${state().get("id")}`];
  const view = own(VIEWS, name);
  main.setAttribute("aria-busy", "true");
  const content = await contentOf(view, place !== shownPlace);
  // A later change of the address has overtaken this one.
  if (drawing !== drawings) return;

  const focused = document.activeElement?.id;
  for (const [each, tab] of tabs) {
    tab.href = linkTo(each);
    tab.ariaCurrent = each === (view?.under ?? name) ? "page" : null;
  }
  main.replaceChildren(el("div", { class: "stack" }, omissions, content));
  main.removeAttribute("aria-busy");
  main.dataset.address = location.hash;
  document.title = view ? `${view.title} · ${pageTitle}` : pageTitle;
  if (place !== shownPlace) scrollTo(0, 0);
  if (shownPlace) (document.getElementById(focused ?? "") ?? main).focus({ preventScroll: true });
  shownPlace = place;
}

/**
 * @param {(typeof VIEWS)[string] | undefined} view
 * @param {boolean} isNewPlace A new place also brings in what has been ingested since the last.
 */
async function contentOf(view, isNewPlace) {
  const startOver = el("a", { href: "#frontier" }, "Start over");
  if (!view) return empty("There is no such view", startOver);
  try {
    if (isNewPlace || !overview) overview = await ask("overview");
    return await view.draw(overview);
  } catch (error) {
    if (!(error instanceof Refusal)) console.error(error);
    return [notice("bad", error instanceof Error ? error.message : String(error)), el("p", {}, startOver)];
  }
}

/** A report of one run opens on that run's charts. */
function openOnlyPoint() {
  const [only, another] = snapshot?.points ?? [];
  if (only && !another && !location.hash) history.replaceState(null, "", linkTo("point", { id: only.point.id }));
}

document.body.append(
  el("button", { class: "skip", type: "button", click: () => main.focus() }, "Skip to the content"),
  el(
    "header",
    { class: "top" },
    el("span", { class: "brand" }, pageTitle),
    el("nav", { "aria-label": "Views" }, [...tabs.values()]),
    snapshot && el("small", {}, `Written ${snapshot.written_at.slice(0, 10)}`),
  ),
  main,
);
openOnlyPoint();
addEventListener("hashchange", draw);
void draw();
