// The data that `parts.rs` and `stack_sums.rs` put into the page. A string in place of a part says why it is missing.

interface Page {
  title: string;
  figures: [label: string, value: string | null][];
  caveats: string[];
  warnings: string[];
  /** That of the report's own table of hot spots. */
  measure: string;
  opening_measure: string;
  measures: [id: string, label: string, weighedBy: string][];
  with_idle: boolean;
  /** When it begins: by the recording machine's clock as if that were UTC, and from the start of the run. */
  began_ms: number;
  from_ns: number;
  duration_ns: number;
  step_ns: number;
  processes: [pid: number, name: string][];
  pool_names: [pid: number, id: number, name: string][];
  /** That of all processes is under "". If there are several, each JVM has its own under its pid. */
  views: Record<string, View>;
}

interface View {
  findings: Finding[] | string;
  sections: { id: string; title: string; table: Table | string }[];
  sizes: TaskSizes[] | string;
  speedup: Curve[] | string;
  pools: Pool[] | string;
}

/** The keys of the address that choose some stacks. */
type Target = Record<string, string | number | null>;

interface Finding {
  kind: string;
  subject: string;
  subject_link: Target;
  place: string | null;
  stack?: string[] | null;
  pid: number;
  process: string;
  evidence: string;
  advice: string;
  weight: number;
}

interface Table {
  caption?: string | null;
  lead?: string[];
  subject: string;
  columns: string[];
  rows: Row[];
  notes?: string[];
}

interface Row {
  name: string;
  cells: (Cell | null)[];
  link?: Target | null;
  stacks?: [title: string, frames: string[]][] | null;
  /** Its times are from `from_ns`. */
  wait?: [group: string, start: number, end: number];
}

type Cell = [text: string, sortedBy: number | string];

interface StackData {
  frames: Frame[];
  callers: number[];
  node_frames: number[];
  left_out: number;
  step_ns: number;
  sources: Source[];
  rows: { leaves: number[]; java_leaves: number[]; sources: number[]; lengths: number[] };
  steps: number[];
  amounts: number[];
}

type Frame = [name: string, line: number | null, tier: string, isUsers: boolean];

interface Source {
  part: string;
  pid: number;
  group: string;
  executor: string | null;
  pool: number | null;
  is_overhead: boolean;
  task: string | null;
  site: string | null;
  is_idle: boolean;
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
  group: string;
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
