//! Feeds the view from a recording, which is read again for each time range, thread or chart.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::Scope;

use anyhow::Result;
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::Query;
use fjbpf_model::recording::Watcher;

use super::{Reply, Request};

pub type Reader<'a> = &'a (dyn Fn(Query, Watcher) -> Result<Analysis> + Sync);

/// The thread ends when the function that takes requests is dropped.
pub fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    base: Query,
    read: Reader<'scope>,
    replies: SyncSender<Reply>,
) -> impl Fn(Request) + use<> {
    let (requests, inbox) = mpsc::channel();
    scope.spawn(move || answer(&base, read, &inbox, &replies));
    move |request| drop(requests.send(request))
}

/// A newer request ends the reading for the one before it.
fn answer(base: &Query, read: Reader, inbox: &Receiver<Request>, replies: &SyncSender<Reply>) {
    let mut newer = Err(TryRecvError::Empty);
    while let Ok(request) = std::mem::replace(&mut newer, Err(TryRecvError::Empty)).or_else(|_| inbox.recv())
    {
        let query = match &request {
            Request::Show(part) => part.within(base),
            Request::Chart(charted) => charted.within(base),
            Request::Attach(_) | Request::Reset | Request::Save(_) => continue,
        };
        let outcome = read(query, &mut |progress| {
            let _ = replies.try_send(Reply::Progress(progress));
            if newer == Err(TryRecvError::Empty) {
                newer = inbox.try_recv();
            }
            if newer == Err(TryRecvError::Empty) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        let reply = match (outcome, request) {
            _ if newer != Err(TryRecvError::Empty) => continue,
            (Err(error), _) => Reply::Message(format!("{error:#}")),
            (Ok(analysis), Request::Show(part)) => Reply::Figures(part, Box::new(analysis.figures())),
            (Ok(analysis), Request::Chart(charted)) => {
                let amounts = analysis.profile.chart(charted.measure);
                Reply::Chart(charted, amounts)
            }
            (Ok(_), _) => continue,
        };
        if replies.send(reply).is_err() {
            return;
        }
    }
}
