// The JSON of the API and of a report's snapshot, as far as the scripts read it.

type Child = Node | string | number | null | undefined | false | Child[];
type Trace = import("./shared/chart.js").Trace;
type Figure = import("./shared/chart.js").Figure;
type Column<Row> = import("./shared/table.js").Column<Row>;

type XName = "normalised-interactivity" | "interactivity" | "ttft" | "latency";
type YName =
  "throughput" | "total-throughput" | "cost" | "tokens-per-dollar" | "throughput-per-mw" | "energy" | "measured-energy";
type Tokens = "total" | "input" | "output";
type Axes = { x: XName; stat: string; y: YName; tokens: Tokens };
type Interval = { low: number; high: number };
type Quantities = Record<XName | YName, { unit: string; higher_is_better: boolean }>;

interface Names {
  model: string;
  hardware: string;
  framework: string;
  precision: string;
  spec_method: string;
  simulated: boolean;
}

interface Series extends Names {
  workload: string;
  unofficial_run: string | null;
}

interface Deployed extends Names {
  id: string;
  run: string;
  official: boolean;
  date: string;
  disagg: boolean;
  is_multinode: boolean;
  kv_offload: string | null;
  topology: unknown;
  layout: string;
  gpus: number | null;
  metrics: Record<string, number>;
}

interface Point extends Deployed {
  attempt: number;
  purged: boolean;
  has_detail: boolean;
  workload: string;
  conc: number;
  image: string | null;
  recipe_fingerprint: string | null;
  intervals: Record<string, Interval>;
  requests: { succeeded: number; failed: number; overflowed: number | null; unfinished: number | null } | null;
  error_rate: number | null;
  valid: boolean | null;
  invalid_reasons: string[];
  client_bound: boolean | null;
  warnings: { code: string; message: string }[];
}

interface Eval extends Deployed {
  task: string;
  conc: number | null;
  score: number | null;
  score_se: number | null;
  threshold: number;
  passed: boolean;
  samples: number;
}

type Sample = {
  doc_id: number;
  prompt: string;
  target: string;
  response: string;
  answer: string;
  passed: boolean | null;
};
type Change = { config_keys: string[]; description: string[]; pr_link: string | null };
type JobState = "pending" | "running" | "succeeded" | "failed" | "cancelled" | "skipped";
type JobCount = { hardware: string; succeeded: number; total: number };
type RunName = { id: string; name: string | null; date: string };

interface Run extends RunName {
  kind: string;
  started_at: string | null;
  official: boolean;
  append_only: boolean;
  url: string | null;
  commit: string | null;
  branch: string | null;
  changelog: Change[];
}

interface RunSummary extends Run {
  last_attempt: number;
  points: number;
  evals: number;
  jobs: Partial<Record<JobState, number>>;
  purge_reason: string | null;
}

interface Job {
  name: string;
  hardware: string;
  concurrency: number | null;
  is_eval: boolean;
  state: JobState;
  reason: string | null;
  log_excerpt: string[];
  retries: number;
  points: string[];
}

interface Sweep extends RunSummary {
  planned: Job[];
  job_counts: JobCount[];
}

type Price = { date: string | null; dollars_per_gpu_hour: number | null; all_in_kw: number | null };
type Pricing = { tier: string | null; by_hardware: Record<string, Price> };

interface PriceRow {
  date: string;
  hardware: string;
  tdp_w: number | null;
  all_in_kw: number | null;
  dollars_per_gpu_hour: Record<string, number>;
}

interface Subject {
  model: string;
  workload: string;
  points: number;
  dates: string[];
  unofficial_runs: RunName[];
  series: Series[];
  stats: Record<XName, string[]>;
  axes: Axes;
}

interface Overview {
  subjects: Subject[];
  evals: { model: string; task: string; has_official: boolean; unofficial_runs: RunName[] }[];
  prices: { tiers: string[]; rows: PriceRow[] };
  quantities: Quantities;
}

interface Mark {
  point: string;
  x: number;
  y: number;
  x_interval: Interval | null;
  y_interval: Interval | null;
  optimal: boolean;
  peak: "reached" | "at_last_point" | null;
}

type Frontier = { series: Series; axes: Axes; price: Price; marks: Mark[]; unplaced: number };
type Placed = { series: Series; mark: Mark; point: Point };
type SeriesHistory = { series: Series; steps: Step[] };

interface Step {
  date: string;
  y: number | null;
  x_range: [number, number] | null;
  runs: string[];
  images: string[];
  changes: Change[];
}

interface Choice {
  series: Series;
  point: Point;
  throughput_per_gpu: number | null;
  dollars_per_million_tokens: number | null;
  throughput_per_megawatt: number | null;
  interpolated_dollars_per_million_tokens: number | null;
}

interface Distribution {
  count: number;
  mean: number;
  percentiles: [number, number][];
  bins: { low: number; high: number; count: number }[];
}

type Steps = (number | null)[];

interface OverTime {
  step_seconds: number;
  profiling_start_seconds: number | null;
  input_tokens_per_second: Steps;
  output_tokens_per_second: Steps;
  in_flight: Steps;
  awaiting_first_token: Steps;
  succeeded: Steps;
  failed: Steps;
  ttft_p50_seconds: Steps;
  ttft_p90_seconds: Steps;
  interactivity_p50: Steps;
  possible_cache_hits: Steps;
  achieved_cache_hits: Steps;
}

interface Span {
  start: number;
  first_token: number | null;
  end: number;
  requests: number;
  failed: number;
  input_tokens: number;
  output_tokens: number;
  conversation: number;
}

interface Timeline {
  lanes: { number: number; tracks: { is_subagent: boolean; spans: Span[] }[] }[];
  lanes_in_run: number;
  lanes_inferred: boolean;
  merged_seconds: number;
  conversations: string[];
}

interface Detail {
  distributions: Record<
    "ttft_seconds" | "latency_seconds" | "itl_seconds" | "input_tokens" | "output_tokens",
    Distribution | null
  >;
  over_time: OverTime | null;
  server: {
    running: Steps;
    waiting: Steps;
    kv_use: Steps;
    kv_use_max: Steps;
    kv_use_by_worker: { worker: string; values: Steps }[];
  } | null;
  cache: { possible: number | null; theoretical: number | null; achieved: number | null } | null;
  timeline: Timeline | null;
}

type List<Item> = { total: number; items: Item[] };

/** By route. */
interface Answers {
  overview: Overview;
  frontier: { axes: Axes; tier: string | null; frontiers: Frontier[]; points: Point[]; omitted: number };
  history: { axes: Axes; tier: string | null; histories: SeriesHistory[]; omitted: number };
  best: { choices: Choice[]; out_of_reach: Series[] };
  points: List<Point>;
  point: { point: Point; run: Run; provenance: Record<string, unknown>; detail: Detail | null };
  evals: List<Eval>;
  samples: { items: Sample[] };
  runs: List<RunSummary>;
  run: Sweep;
  reliability: { items: JobCount[] };
}

/** A list stands for a repeated parameter. What is absent is not sent. */
type Params = Record<string, string | number | boolean | string[] | null | undefined>;

interface Snapshot {
  written_at: string;
  notes: string[];
  overview: Overview;
  max_marks: number;
  max_steps: number;
  pricings: [string | null, Pricing][];
  dates: string[];
  points: { point: Point; provenance: Record<string, unknown>; latest_until: string | null }[];
  points_by_run: Record<string, string[]>;
  details: Record<string, Detail>;
  evals: Eval[];
  samples: Record<string, [Sample[], Sample[]]>;
  runs: Sweep[];
  other_runs: Run[];
  reliability: [number | null, JobCount[]][];
}
