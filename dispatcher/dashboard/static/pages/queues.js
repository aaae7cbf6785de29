// The cohort trees, with what each queue uses, borrows and has waiting.

import { h } from "../dom.js";
import { count } from "../format.js";
import { legend, meter } from "../parts/charts.js";
import { icon } from "../parts/icons.js";
import { heading, pager, search, table } from "../parts/layout.js";
import { empty, note, skeleton } from "../parts/states.js";
import { badge, prose } from "../parts/text.js";
import { link } from "../route.js";

export function queues(page, { loading, query }) {
  const title = heading("Queues", "Quota over the whole fleet, by cohort");
  if (loading.some((kind) => page.doors || kind !== "Workload")) return [title, skeleton()];
  const colours = legend([["busy", "Own quota in use"], ["live", "Borrowed"]]);
  const list = page.doors ? doorTable(page.doors) : treeTable(page.nodes);
  return [
    title,
    page.doors && note("lock", "You may not list GlobalQueues, so these are your LocalQueues."),
    h("div.toolbar", search("Search queues", query.q), page.nodes && colours),
    h("section.card", { "aria-label": "Queues" }, page.paging.total ? [list, pager(page.paging)] : none(query)),
  ];
}

function none({ q }) {
  if (q) return empty("search", "No queue matches");
  return empty("queues", "No queues yet", "Create them with `roadstead apply -f FILE`.");
}

function doorAnchor({ namespace, name }) {
  return h("a.door", { href: link("jobs", { namespace, queue: name }) }, `${namespace}/${name}`);
}

function doorTable(doors) {
  const row = (door) => ({
    key: `${door.namespace}/${door.name}`,
    cells: [doorAnchor(door), door.target, count(door.admitted), count(door.pending)],
  });
  return table(["Local queue", "Feeds", "Admitted.number", "Pending.number"], doors.map(row));
}

function treeTable(nodes) {
  const row = (node) => ({
    key: `${node.kind}/${node.name}`,
    cells: [branch(node), node.quotas.map(quota), count(node.admitted), count(node.pending)],
  });
  return table(["Queue", "Used of nominal quota", "Admitted.number", "Pending.number"], nodes.map(row));
}

function branch({ name, kind, depth, strategy, problem, doors = [], moreDoors }) {
  return h(
    "div.branch",
    { "data-nested": depth > 0, style: { marginLeft: `${Math.min(depth, 8) * 26}px` } },
    icon(kind === "Cohort" ? "queues" : "jobs"),
    h(
      "div",
      h("strong", name),
      " ",
      problem && badge(problem.reason, "warn"),
      h("small", [kind, strategy].filter(Boolean).join(" · ")),
      problem && h("small", prose(problem.message)),
      doors.length > 0 && h("small", doors.map(doorAnchor), moreDoors > 0 && `and ${count(moreDoors)} more`),
    ),
  );
}

function quota({ flavor, resource, used, nominal, borrowed, free, ownShare, borrowedShare }) {
  const extras = [borrowedShare > 0 && `${borrowed} borrowed`, free !== null && `${free} available`];
  return h(
    "div.quota",
    h("span", resource, " ", h("span.quiet", flavor)),
    meter(`${used} of ${nominal}`, [["busy", ownShare], ["live", borrowedShare]]),
    h("span", h("b", used), ` of ${nominal} `, h("span.quiet", extras.filter(Boolean).join(", "))),
  );
}
