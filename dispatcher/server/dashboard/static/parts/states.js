// What stands in for content that is not there, or not all there.

import { h } from "../dom.js";
import { moment, plural } from "../format.js";
import { clusterJobsLink } from "../route.js";
import { icon } from "./icons.js";
import { prose } from "./text.js";

export function empty(name, title, text, action) {
  return h("div.empty", icon(name), h("h3", title), text && h("p", prose(text)), action);
}

export function skeleton(note = "Loading…") {
  const lines = [35, 80, 62, 72, 48].map((width) => h("i", { style: { width: `${width}%` } }));
  return h("div.skeleton.card", { "aria-busy": "true" }, lines, h("p.quiet", note));
}

export function readingJobs() {
  return skeleton("Reading the jobs from the manager. Only the first visit waits for this.");
}

/** Of many jobs, the server knows the names and phases some seconds before the rest. */
export function lacksJobs({ loading, outlined }) {
  return loading.includes("Workload") && !outlined;
}

export function outlineNote({ outlined }) {
  return outlined && note("jobs", "Sizes and places in line are still being read.");
}

export function noJobs() {
  return empty("jobs", "No jobs yet", "Submit one with `roadstead submit -f FILE`.");
}

export function noClusters({ limited }) {
  if (limited.includes("WorkerCluster")) {
    return empty("lock", "No clusters to show", "You may not list WorkerClusters.");
  }
  const command = "`roadstead cluster add NAME --from-kubeconfig FILE`";
  return empty("clusters", "No clusters yet", `Add one with ${command}.`);
}

export function note(name, text) {
  return h("p.note", icon(name), h("span", text));
}

/** Jobs that stay on a lost cluster until somebody acts. */
export function awaited({ name, waiting, awaitedSince }) {
  if (!waiting) return null;
  const jobs = h("a", { href: clusterJobsLink(name, "waiting") }, plural(waiting, "job"));
  const text =
    ` cannot leave ${name}, which has been out of contact since ${moment(awaitedSince)}. Once ` +
    `you are sure that nothing runs there, run \`roadstead cluster fence ${name}\`.`;
  return h("div.banners", h("p.banner", { tone: "bad" }, h("span", jobs, prose(text))));
}

/** Why the figures lack the jobs that have left the manager. */
export function gapNote({ gap }) {
  return gap && note("alert", prose(gap));
}

export function scopeNote({ limited }, what = "Jobs and figures") {
  const text = `${what} are only from the namespaces that you may list, or have chosen.`;
  return limited.includes("Workload") && note("lock", text);
}
