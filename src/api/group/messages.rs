//! The calls between two ranks of a group.

use super::common::{refuse_selection, source_value, target_value};
use super::delivery::Delivery;
use super::handle::Group;
use crate::api::options::Options;
use crate::api::views::{Source, Target};
use crate::cuda::refuse_capturing_stream;
use crate::group::{Incoming, Outgoing};
use crate::model::Result;

/// Whose message to receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// That rank's.
    Rank(usize),
    /// The oldest of all. A rank that has gone is an error only once no other is left.
    Any,
}

impl Group {
    /// Sends a copy, which outlives this rank. Messages with one sender, receiver and tag arrive in order.
    ///
    /// It waits for a receiver only while 1,024 of this rank's messages are unreceived, or those with this receiver
    /// and tag hold 1 GiB. After a timeout nothing was sent, so with a timeout of zero it never waits for a rank.
    pub fn send<'a>(
        &self,
        source: impl Into<Source<'a>>,
        to: usize,
        tag: i64,
        options: &Options,
    ) -> Result<()> {
        self.message("send", Some((source.into(), to)), None, tag, None, options).map(drop)
    }

    /// Receives the oldest message with this tag. After a failure, a timeout too, the message is still there.
    /// With no target, it stays there until the delivery has filled one.
    pub fn receive(
        &self,
        from: Sender,
        tag: i64,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.message("receive", None, Some(from), tag, target, options)
    }

    /// Sends a value to a rank and then receives, with no deadlock at any size. Either can be left out, as at an edge.
    /// If the receive fails, the error says that the value was sent.
    pub fn exchange(
        &self,
        outgoing: Option<(Source, usize)>,
        from: Option<Sender>,
        tag: i64,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.message("exchange", outgoing, from, tag, target, options)
    }

    fn message(
        &self,
        call: &'static str,
        outgoing: Option<(Source, usize)>,
        from: Option<Sender>,
        tag: i64,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        let delivery = self.defaults.run(call, options, |wait| {
            let parts = self.parts()?;
            refuse_capturing_stream(options.core.stream)?;
            refuse_selection(options)?;
            let outgoing = outgoing.map(|(source, to)| {
                parts.member.check_rank("the receiver", to)?;
                source_value(&source, options).map(|value| Outgoing { value, to })
            });
            let incoming = from.map(|from| {
                let from = if let Sender::Rank(rank) = from { Some(rank) } else { None };
                from.map_or(Ok(()), |rank| parts.member.check_rank("the sender", rank))?;
                let target = target.as_ref().map(|target| target_value(target, options)).transpose();
                target.map(|target| Incoming { from, target })
            });
            let both = (outgoing.transpose()?, incoming.transpose()?);
            parts.mailbox.exchange(both, tag, &options.core, wait, options.pause)
        });
        Ok(Delivery::new(delivery?, self.defaults))
    }
}
