//! Feeds the view from a recording, which is read again for each time range or thread.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::Scope;

use anyhow::Result;
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::Query;
use fjbpf_model::recording::Watcher;

use super::{Part, Reply, Request};

pub type Reader<'a> = &'a (dyn Fn(Query, Watcher) -> Result<Analysis> + Sync);

/// The thread ends when the function that takes requests is dropped.
pub fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    base: Query,
    read: Reader<'scope>,
    replies: SyncSender<Reply>,
) -> impl Fn(Request) + use<> {
    let (parts, inbox) = mpsc::channel();
    scope.spawn(move || answer(&base, read, &inbox, &replies));
    move |request| {
        if let Request::Show(part) = request {
            let _ = parts.send(part);
        }
    }
}

fn answer(base: &Query, read: Reader, inbox: &Receiver<Part>, replies: &SyncSender<Reply>) {
    let mut newer = Err(TryRecvError::Empty);
    while let Ok(part) = newer.or_else(|_| inbox.recv()) {
        newer = Err(TryRecvError::Empty);
        let outcome = read(part.within(base), &mut |progress| {
            let _ = replies.try_send(Reply::Progress(progress));
            newer = newer.or_else(|_| inbox.try_recv());
            if newer == Err(TryRecvError::Empty) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if newer == Err(TryRecvError::Empty) {
            let reply = match outcome {
                Ok(analysis) => Reply::Figures(part, Box::new(analysis.figures())),
                Err(error) => Reply::Message(format!("{error:#}")),
            };
            if replies.send(reply).is_err() {
                return;
            }
        }
    }
}
