//! Defines the kinds and the flags of a task log's entries. Recordings hold these numbers, so they never change.

pub mod kind {
    /// The thread's CPU clock. The time up to the next record went on reading it.
    pub const CLOCK: u8 = 0;
    /// Marks nothing. Two in a row show what a record costs.
    pub const IDLE: u8 = 1;
    /// A task is being queued. This also counts as a [`PAUSE`].
    pub const SPAWN: u8 = 2;
    /// The running task has called into the pool's code, until the matching [`RESUME`] or [`JOINED`].
    pub const PAUSE: u8 = 3;
    pub const RESUME: u8 = 4;
    pub const JOINED: u8 = 5;
    pub const BEGIN: u8 = 6;
    pub const END: u8 = 7;
    /// A queued task was taken back.
    pub const UNFORK: u8 = 8;
    pub const REINITIALIZE: u8 = 9;
    /// A task is completed or cancelled by a call, rather than by returning.
    pub const COMPLETE: u8 = 10;
    /// A `CountedCompleter`'s pending count is being lowered.
    pub const ARRIVE: u8 = 11;
    /// A `CountedCompleter`'s pending count was found to be zero.
    pub const GATHER: u8 = 12;
    /// Ends a pause in which the pool was waited for to be quiet.
    pub const QUIET: u8 = 13;
}

pub mod flag {
    /// On a `CLOCK`: the thread's first.
    pub const FIRST: u8 = 1;
    /// On a `SPAWN`: by `fork()`.
    pub const FORK: u8 = 1;
    /// On a `SPAWN`: the task is done already, so it will not run.
    pub const MOOT: u8 = 2;
    /// On a `COMPLETE`: the pool refused to queue the task.
    pub const REJECTED: u8 = 1;
    /// On a `COMPLETE`: the running task's code threw, and the exception was caught to be put into a future.
    pub const CAUGHT: u8 = 2;
    /// On a `COMPLETE` or a `JOINED`: of a `CompletableFuture`.
    pub const FUTURE: u8 = 4;
    /// On a `JOINED`: the program asked for a join.
    pub const COUNTED: u8 = 1;
    /// On a `JOINED`: more follow before the pause is over.
    pub const MORE: u8 = 2;
    /// On a `BEGIN`: by a call of `compute()`.
    pub const DIRECT: u8 = 1;
    /// On an `END`: the task is done now.
    pub const DONE: u8 = 1;
    /// On an `END`: the task threw an exception.
    pub const THREW: u8 = 2;
}
