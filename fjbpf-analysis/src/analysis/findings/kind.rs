//! Lists the kinds of finding, and which can be the cause of which.

/// A cause comes before its symptoms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Stuck,
    Leak,
    SlowSafepoint,
    ExplicitGc,
    Contention,
    Exceptions,
    LeakedPools,
    /// A leak of threads.
    LeakedStacks,
    /// Of permits, connections or room in a queue.
    Exhausted,
    HeldUp,
    Compensation,
    Pinned,
    Blocking,
    /// Of an executor's threads, which may be waiting for one of the above.
    ExhaustedThreads,
    ThreadChurn,
    Failures,
    StarvedSubmissions,
    LowParallelism,
    Imbalance,
    TooFine,
    Churn,
    GcBound,
    /// Of the collector's workers.
    GcImbalance,
    Oversubscribed,
}

impl Kind {
    #[rustfmt::skip]
    const ALL: [Self; 21] = [
        Self::Stuck, Self::SlowSafepoint, Self::ExplicitGc, Self::Contention, Self::Exceptions, Self::LeakedPools, Self::Exhausted,
        Self::HeldUp, Self::Compensation, Self::Pinned, Self::Blocking, Self::ThreadChurn, Self::Failures, Self::StarvedSubmissions,
        Self::LowParallelism, Self::Imbalance, Self::TooFine, Self::Churn, Self::GcBound, Self::Oversubscribed, Self::Leak,
    ];

    /// The names that users know, each once.
    pub fn keys() -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().map(Self::key)
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Stuck => "stuck",
            Self::Leak | Self::LeakedStacks => "leak",
            Self::SlowSafepoint => "slow_safepoint",
            Self::ExplicitGc => "explicit_gc",
            Self::Contention => "contention",
            Self::Exceptions => "exceptions",
            Self::LeakedPools => "leaked_pools",
            Self::Exhausted | Self::ExhaustedThreads => "exhausted",
            Self::HeldUp => "held_up",
            Self::Compensation => "compensation",
            Self::Pinned => "pinned",
            Self::Blocking => "blocking",
            Self::ThreadChurn => "thread_churn",
            Self::Failures => "failures",
            Self::StarvedSubmissions => "starved_submissions",
            Self::LowParallelism => "low_parallelism",
            Self::Imbalance | Self::GcImbalance => "imbalance",
            Self::TooFine => "too_fine",
            Self::Churn => "churn",
            Self::GcBound => "gc_bound",
            Self::Oversubscribed => "oversubscribed",
        }
    }

    /// Whether a finding of this kind accounts for one of that, where the same threads lose their time to both.
    pub fn explains(self, symptom: Self) -> bool {
        use Kind::*;
        // Whatever keeps workers from their tasks leaves work queued and CPUs unused.
        let is_backlog = matches!(
            symptom,
            HeldUp | Blocking | ExhaustedThreads | StarvedSubmissions | LowParallelism | Imbalance
        );
        match self {
            Stuck => {
                is_backlog
                    || matches!(
                        symptom,
                        Contention | Exhausted | Compensation | Pinned | Churn | Oversubscribed
                    )
            }
            SlowSafepoint | ExplicitGc => matches!(symptom, GcBound | GcImbalance | HeldUp | Imbalance),
            Contention => {
                is_backlog
                    || matches!(symptom, Exhausted | Compensation | Pinned | TooFine | Churn | Oversubscribed)
            }
            Exceptions => matches!(symptom, ExhaustedThreads | GcBound | Oversubscribed),
            Leak => matches!(symptom, GcBound | GcImbalance),
            LeakedPools => matches!(symptom, LeakedStacks | ThreadChurn),
            LeakedStacks => symptom == ThreadChurn,
            Exhausted | HeldUp | Pinned => is_backlog || symptom == Exhausted,
            Compensation => is_backlog || matches!(symptom, Failures | ThreadChurn | Churn | Oversubscribed),
            Blocking | ExhaustedThreads => is_backlog,
            ThreadChurn | TooFine => matches!(symptom, Churn | Oversubscribed),
            LowParallelism => matches!(symptom, LowParallelism | Imbalance | Churn),
            GcBound => matches!(symptom, GcBound | GcImbalance | Oversubscribed),
            Failures | StarvedSubmissions | Imbalance | GcImbalance | Churn | Oversubscribed => false,
        }
    }
}
