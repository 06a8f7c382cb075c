// The data that `parts.rs` and `flame.rs` put into the page. A string in place of a part says why it is missing.

interface Page {
  title: string;
  figures: [label: string, value: string | null][];
  caveats: string[];
  weighed_by: string;
  unit: "ns" | "bytes";
  duration_ns: number;
  step_ns: number;
  findings: Finding[] | string;
  sections: { id: string; title: string; table: Table | string }[];
  sizes: TaskSizes[] | string;
  speedup: Curve[] | string;
  pools: Pool[] | string;
}

interface Finding {
  kind: string;
  subject: string;
  place: string | null;
  pid: number;
  process: string;
  evidence: string;
  advice: string;
  weight: number;
}

interface Table {
  caption: string | null;
  lead: string[];
  subject: string;
  columns: string[];
  rows: { name: string; cells: ([text: string, value: number] | null)[] }[];
  notes: string[];
}

interface Flame {
  kinds: [name: string, tier: string][];
  left_out: number;
  depths: number[];
  frames: number[];
  totals: number[];
}

interface TaskSizes {
  name: string;
  pid: number;
  sizes: {
    count: number;
    p50_ns: number;
    p99_ns: number;
    max_ns: number;
    histogram: { below_ns: number; count: number }[];
  };
}

interface Curve {
  pid: number;
  work_ns: number;
  span_ns: number;
  besides: string;
  tasks_alone: number[];
  points: { cores: number; low: number; likely: number; high: number }[];
}

interface Pool {
  name: string;
  pid: number;
  workers: PoolWorker[];
  left_out: number;
  steals: number | null;
  steals_timed: number | null;
  matrix: StealCell[] | string;
}

type StealCell = [thief: number, victim: number, count: number];

interface PoolWorker {
  tid: number;
  name: string;
  helper: boolean;
  thinned_ns: number | null;
  timeline: Steps | null;
}

interface Steps {
  on_cpu_ns: number[];
  scanning_ns: (number | null)[];
  runnable_ns: number[];
  blocked_ns: number[];
  join_ns: number[];
  gc_ns: number[];
  idle_ns: number[];
  steals: number[] | null;
}
