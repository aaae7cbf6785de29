// All jobs, with search, filters and paging.

import { h } from "../dom.js";
import { count } from "../format.js";
import { choice, filter } from "../parts/filters.js";
import { jobTable } from "../parts/job-table.js";
import { heading, pager, search, tabs } from "../parts/layout.js";
import { empty, lacksJobs, noJobs, outlineNote, readingJobs, scopeNote } from "../parts/states.js";
import { link } from "../route.js";

const RELATIONS = {
  "": "Placed there",
  running: "Running there",
  racing: "Racing there",
  skipping: "Skipping it",
  waiting: "Unable to leave it",
};

/** The search box is there before the jobs are, so that no key is lost. */
export function jobsToCome({ q }, placeholder) {
  return [title(), h("div.toolbar", search("Search jobs", q)), placeholder];
}

function title() {
  return heading("Jobs", "Those that are on the manager");
}

export function jobs(page, view) {
  const { query } = view;
  if (lacksJobs(view)) return jobsToCome(query, readingJobs());
  const filters = Object.entries(page.choices).map(([field, all]) =>
    filter(field, all, query[field]),
  );
  return [
    title(),
    h("div.toolbar", search("Search jobs", query.q), filters, relationFilter(query)),
    scopeNote(view),
    outlineNote(view),
    phaseTabs(page.phases, query.phase ?? ""),
    h("section.card", { "aria-label": "Jobs" }, list(page, view)),
  ];
}

function relationFilter({ cluster, relation = "" }) {
  if (!cluster && !relation) return null;
  return choice("Relation to the cluster", "relation", relation, Object.entries(RELATIONS));
}

function phaseTabs(phases, chosen) {
  const total = Object.values(phases).reduce((sum, number) => sum + number);
  const tab = (value, label, number) => [value, label, " ", h("small", count(number))];
  const each = Object.entries(phases).map(([phase, number]) => tab(phase, phase, number));
  return tabs("Phase", "phase", chosen, [tab("", "All", total), ...each]);
}

function list({ jobs, paging, choices, sort }, { now, query }) {
  if (jobs.length) return [jobTable(jobs, now, sort), pager(paging)];
  if (!choices.namespace.length) return noJobs();
  const clear = h("a.button", { href: link("jobs") }, "Clear the filters");
  const past = link("history", { q: query.q, namespace: query.namespace });
  const further = h("a.button", { href: past }, "Search the history");
  return empty("search", "No job on the manager matches", "", h("div.toolbar", clear, further));
}
