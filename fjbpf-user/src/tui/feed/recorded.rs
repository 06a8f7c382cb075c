//! Feeds the view from a recording, which is read again for each time range or thread.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::Scope;

use anyhow::Result;

use super::{Part, Reply, Request};
use crate::analysis::Analysis;
use crate::profile::Filter;
use crate::recording::Watcher;

pub type Reader<'a> = &'a (dyn Fn(Filter, Watcher) -> Result<Analysis> + Sync);

/// The thread ends when the function that takes requests is dropped.
pub fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    base: Filter,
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

fn answer(base: &Filter, read: Reader, inbox: &Receiver<Part>, replies: &SyncSender<Reply>) -> Option<()> {
    let mut newer = Err(TryRecvError::Empty);
    loop {
        let part = newer.or_else(|_| inbox.recv()).ok()?;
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
            replies.send(reply).ok()?;
        }
    }
}
