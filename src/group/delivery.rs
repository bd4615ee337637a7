//! Results that lie in the group's memory, until a target is filled from them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::claim::Claim;
use super::fill::{Filling, fill_target};
use super::member::Member;
use super::value::{Item, Operand};
use crate::ipc::patience::last_chance;
use crate::memory::Recheck;
use crate::model::{Options, Result, Routes, bail, error};

/// What a call has for a rank that gave no target.
pub struct Delivery {
    pub member: Arc<Member>,
    pub items: Vec<Item>,
    /// Of a message.
    pub sender: Option<usize>,
    /// Those that the call has taken so far.
    pub routes: Routes,
    pub(super) options: Options,
    pub(super) tenure: Tenure,
}

/// How long a delivery's memory stays as it is.
pub(super) enum Tenure {
    /// Until this rank begins another collective than the one with this count.
    Collective(u64),
    /// `None` once the message has been received.
    Message(Option<Claim>),
}

impl Delivery {
    /// One that holds nothing.
    pub(super) fn empty(member: &Arc<Member>, routes: Routes) -> Self {
        let (options, tenure) = (Options::default(), Tenure::Message(None));
        Self { member: member.clone(), items: Vec::new(), sender: None, routes, options, tenure }
    }

    pub fn item(&self, index: usize) -> Result<&Item> {
        let count = self.items.len();
        self.items
            .get(index)
            .ok_or_else(|| error!(InvalidArgument, "there is no result {index}: there are {count}"))
    }

    /// A fill that succeeds receives a message.
    pub fn fill(&mut self, index: usize, target: &Operand, may_return_early: bool) -> Result<Routes> {
        let is_message = matches!(self.tenure, Tenure::Message(_));
        let how = Filling {
            options: &self.options,
            is_target_idle: false,
            may_return_early: may_return_early && !is_message,
            // A message can lie there for long.
            recheck: if is_message { Recheck::IfWatched } else { Recheck::AfterReset },
        };
        let item = self.item(index)?;
        self.check_tenure()?;
        // The copy that this one takes over from must be ahead of it.
        if !target.gpu().is_some_and(|gpu| self.member.is_last_copy_ahead_of(gpu, target.stream)) {
            self.member.finish_last_copy()?;
        }
        let mut routes = fill_target(&self.member, item, target, how, || ())?;
        if is_message {
            last_chance()?;
        }
        self.check_tenure()?;
        if let Tenure::Message(claim) = &mut self.tenure {
            claim.take().into_iter().for_each(Claim::consume);
        }
        routes |= self.routes;
        Ok(routes)
    }

    fn check_tenure(&self) -> Result<()> {
        self.member.check_open()?;
        match self.tenure {
            Tenure::Collective(count) if count != self.member.collective_count.load(SeqCst) => {
                bail!(Gone, "the result ended when this rank began its next collective")
            }
            Tenure::Message(None) => bail!(Gone, "the message has been received already"),
            _ => Ok(()),
        }
    }
}
