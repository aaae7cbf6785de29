// The fleet, and the races in progress.

import { h } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { Timeline, meter, raceLanes } from "../parts/charts.js";
import { jobAnchor, jobTable } from "../parts/job-table.js";
import { card, heading } from "../parts/layout.js";
import {
  awaited,
  empty,
  gapNote,
  noClusters,
  noJobs,
  readingJobs,
  scopeNote,
} from "../parts/states.js";
import { healthBadge, since, toneOf } from "../parts/text.js";
import { clusterJobsLink, link } from "../route.js";

const TILES = {
  Pending: "waiting in a queue",
  Racing: "asking for capacity",
  Running: "with pods ready",
  Held: "until someone acts",
  Succeeded: "still on the manager",
  Failed: "still on the manager",
};

export function overview(page, view) {
  const title = heading("Overview", "The fleet, and the races in progress");
  if (view.loading.length > Number(view.outlined)) return [title, readingJobs()];
  const latest = page.latest.length ? jobTable(page.latest, view.now) : noJobs();
  return [
    title,
    scopeNote(view),
    gapNote(page),
    page.clusters.map(awaited),
    h(
      "div.tiles",
      Object.keys(TILES).map((phase) => tile(phase, page.phases[phase])),
    ),
    view.outlined ? readingJobs() : h("div.split", races(page, view), fleet(page, view)),
    card("Latest jobs", h("a", { href: link("jobs") }, "All jobs"), latest),
  ];
}

function tile(phase, number) {
  return h(
    "a.tile.card",
    { href: link("jobs", { phase }) },
    h("span", h("i.dot", { tone: toneOf(phase) }), phase),
    h("strong", count(number)),
    h("small", TILES[phase]),
  );
}

function races({ races, phases }, { now }) {
  // One scale for all, so that the longest wait stands out.
  const longest = new Timeline(
    races.flatMap(({ lanes }) => lanes),
    now,
  ).length;
  const race = ({ job, lanes }) =>
    h(
      "article.race",
      { "data-key": job.uid },
      h("p", jobAnchor(job), h("span.quiet", `${job.namespace} · ${job.size}`)),
      lanes.length
        ? raceLanes(lanes, new Timeline(lanes, now, longest))
        : h("p.quiet", "It waits for a cluster to ask."),
    );
  const all = h("a", { href: link("jobs", { phase: "Racing" }) }, `All ${count(phases.Racing)}`);
  const none = empty("flag", "No race just now", "A job races as soon as it has its quota.");
  return card(
    "Races in progress",
    phases.Racing > races.length && all,
    races.length ? races.map(race) : none,
  );
}

function fleet({ clusters, hours }, view) {
  const jobs = (cluster, relation) =>
    h(
      "a.figure",
      { href: clusterJobsLink(cluster.name, relation) },
      `${count(cluster[relation])} ${relation}`,
    );
  const member = (cluster) =>
    h(
      "li.member",
      { "data-key": cluster.name },
      h("p", h("strong", cluster.name), healthBadge(cluster.health)),
      meter(`Win rate ${percent(cluster.winRate)}`, [["good", cluster.winRate]]),
      h("p.quiet", h("span", record(cluster)), jobs(cluster, "running")),
      cluster.health?.obstacles.map(({ code, since: began }, at) =>
        h(
          "p.quiet",
          h("span", code, began && ` ${since(began, view.now)}`),
          at === 0 && cluster.skipping > 0 && jobs(cluster, "skipping"),
        ),
      ),
    );
  const period = h("a", { href: link("clusters") }, `Last ${hours} hours`);
  return card("Fleet", period, clusters.length ? h("ul", clusters.map(member)) : noClusters(view));
}

function record({ races, winRate, medianSeconds }) {
  if (!races) return "No race has ended";
  const speed = medianSeconds === null ? "" : `, median ${duration(medianSeconds)}`;
  return `Won ${percent(winRate)} of ${count(races)}${speed}`;
}
