// Draws the whole page from the state and the answers, each time that either changes.

import { link } from "./address.js";
import { ageMemos, h, patchChildren } from "./dom.js";
import { homePage } from "./home.js";
import { SHORTCUTS, onKey } from "./keys.js";
import { askRun, runPage } from "./run.js";
import { noteScroll, settleScrolls } from "./scroll.js";
import { ask, embedded, listen, loadFor } from "./source.js";
import {
  amendAddress,
  drawWith,
  followAddress,
  isDark,
  isOn,
  redraw,
  setSwitch,
  state,
  toggleTheme,
} from "./state.js";
import { factList, notice } from "./widgets.js";

const root = document.body.appendChild(document.createElement("div"));
root.className = "page";

/** @param {api.LiveRun[]} live */
function topBar(live) {
  const showsKeys = isOn("keys", false);
  const others = live.filter(({ run }) => state.address.run && run.id !== state.address.run);
  return h(
    "header.top",
    {},
    embedded
      ? [h("b.brand", {}, "runpen"), h("span.dim", {}, "exported run")]
      : [
          h("a.brand", { href: "#" }, "runpen"),
          state.address.run &&
            h("a.all-runs", { href: state.tabAddresses.get(" ") ?? "#" }, "All runs"),
        ],
    h(
      "span.grow.others",
      {},
      others.map(({ run, is_waiting_for_user }) =>
        h(
          `a.badge.cut.${is_waiting_for_user ? "warn" : "live"}`,
          { key: run.id, href: link({ run: run.id, part: "latest" }), title: run.title },
          is_waiting_for_user && "waiting for you: ",
          run.branch ?? run.title,
        ),
      ),
    ),
    h(
      "button.keys",
      { "aria-expanded": String(showsKeys), onclick: () => setSwitch("keys", !showsKeys) },
      "Keys",
    ),
    h("button.theme", { onclick: toggleTheme }, isDark() ? "Light" : "Dark"),
    showsKeys && h(".shortcuts", {}, factList(SHORTCUTS)),
  );
}

function draw() {
  if (embedded && !state.address.run) return amendAddress({ run: embedded.id });
  ageMemos();
  /** @type {api.LiveRun[]} */
  const live = ask("live").value ?? [];
  const waiting = live.filter((run) => run.is_waiting_for_user).length;
  const title = state.address.run ? askRun().value?.card.title : "Runs";
  document.title = `${waiting ? `(${waiting} waiting) ` : ""}${title ?? "Run"} · runpen`;
  document.documentElement.classList.toggle("dark", isDark());
  const focused = document.activeElement;
  const focusedCard = focused?.closest(".card");
  const lost =
    state.connection === "lost" &&
    notice(
      "bad",
      "The viewer has stopped, so this may be out of date. Start ",
      h("code", {}, "runpen ui"),
      " again, and the page goes on.",
    );
  patchChildren(root, [
    topBar(live),
    h("main", {}, lost, state.address.run ? runPage() : homePage(live)),
  ]);
  settleScrolls();
  if (focused && !focused.checkVisibility()) focusNear(focusedCard);
}

/** The element with the focus is gone, as after a link to another view. @param {Element | null | undefined} card The card that it was in. */
function focusNear(card) {
  const fold = card?.querySelector(".fold");
  if (fold instanceof HTMLElement && fold.checkVisibility())
    return fold.focus({ preventScroll: true });
  const candidates = /** @type {HTMLElement[]} */ ([
    ...document.querySelectorAll(".pane, .row[tabindex='0']"),
  ]);
  candidates.findLast((element) => element.checkVisibility())?.focus({ preventScroll: true });
}

addEventListener("hashchange", followAddress);
addEventListener("keydown", onKey);
addEventListener("resize", redraw);
addEventListener("scroll", noteScroll, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
followAddress();
drawWith(() => loadFor(draw));
if (!embedded) listen();
