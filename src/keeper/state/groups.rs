//! Groups: who has come to form one, and the blocks that it keeps for as long as any of its ranks is left.

use std::collections::{HashMap, HashSet};

use super::members::ConnectionId;
use super::store::{NEVER, Store};
use crate::ipc::{GroupId, GroupJoin, MemberId, RankProcess, Rendezvous, Reply, Roster};
use crate::model::{
    Block, BlockId, Error, MAX_RANKS, Quoted, Rank, RankSet, Result, bail, check_name, error,
};

/// Well above what the largest group needs.
const MAX_PAGE_BYTES: usize = 256 << 20;

pub enum GroupEvent {
    Reply(ConnectionId, Result<Reply>),
    RankGone(GroupId, usize),
}

#[derive(Clone)]
struct Seat {
    member: MemberId,
    process: RankProcess,
}

struct Group {
    name: String,
    page: Block,
    format: u32,
    seats: Vec<Option<Seat>>,
    blocks: HashSet<BlockId>,
}

impl Group {
    fn roster(&self, is_formed: bool) -> Roster {
        let ranks = self.seats.iter().map(|seat| seat.as_ref().map(|seat| seat.process.clone())).collect();
        Roster { name: self.name.clone(), page: self.page.clone(), format: self.format, is_formed, ranks }
    }

    fn is_seated(&self, rank: usize, member: MemberId) -> bool {
        self.seats.get(rank).and_then(Option::as_ref).is_some_and(|seat| seat.member == member)
    }

    fn end(self, store: &mut Store) {
        self.blocks.into_iter().chain([self.page.id]).for_each(|block| store.let_block_go(block));
    }
}

/// A request to join, whose group has not formed.
struct Joiner {
    rendezvous: Rendezvous,
    rank: usize,
    deadline_ms: u64,
}

#[derive(Default)]
pub struct Groups {
    forming: HashMap<Rendezvous, Group>,
    formed: HashMap<GroupId, Group>,
    joiners: HashMap<ConnectionId, Joiner>,
    /// For the next request, which needs it.
    pub offered_page: Option<Block>,
    pub events: Vec<GroupEvent>,
}

impl Groups {
    /// Whether it is the first to come to its rendezvous, and will be admitted.
    pub fn needs_page(&self, member: MemberId, join: &GroupJoin) -> bool {
        !self.forming.contains_key(&join.rendezvous) && self.admit(member, join).is_ok()
    }

    pub fn contains(&self, group: GroupId) -> bool {
        self.formed.contains_key(&group)
    }

    /// Gives the new group's name.
    fn admit(&self, member: MemberId, join: &GroupJoin) -> Result<String> {
        let &GroupJoin { rank, size, .. } = join;
        if size > MAX_RANKS || rank >= size || join.page_bytes > MAX_PAGE_BYTES {
            bail!(InternalError, "the keeper was asked for a group that there can't be");
        }
        let name = match &join.rendezvous {
            Rendezvous::Name(name) => check_name("the group's name", name).map(|()| name)?,
            Rendezvous::Survivors(id) => {
                let is_own = |old: &&Group| old.is_seated(rank, member) && old.seats.len() == size;
                &self.formed.get(id).filter(is_own).ok_or_else(no_such_group)?.name
            }
        };
        let Some(group) = self.forming.get(&join.rendezvous) else { return Ok(name.clone()) };
        let advice = "Jobs that run at the same time need their own names or spaces";
        let (name, own_size) = (Quoted(name), group.seats.len());
        if own_size != size {
            bail!(Mismatch, "group {name} is forming with {own_size} ranks, and not {size}. {advice}");
        }
        if (group.format, group.page.size_bytes) != (join.format, join.page_bytes) {
            bail!(VersionMismatch, "group {name} has a rank from another release of gpuferry");
        }
        if let Some(Seat { process, .. }) = &group.seats[rank] {
            bail!(Exists, "{} of group {name} is taken, by process {}. {advice}", Rank(rank), process.pid);
        }
        Ok(group.name.clone())
    }

    /// Unless it fails, the reply comes as an event.
    pub fn join(&mut self, store: &mut Store, connection: ConnectionId, join: GroupJoin) -> Result<()> {
        let member = store.members.id_of(connection);
        let name = self.admit(member, &join)?;
        let GroupJoin { rendezvous, rank, size, format, birth, wait, .. } = join;
        if !self.forming.contains_key(&rendezvous) {
            let page = self.offered_page.take().ok_or_else(|| error!(InternalError, "no page was made"))?;
            store.keep_block(member, page.clone())?;
            let group = Group { name, page, format, seats: vec![None; size], blocks: HashSet::new() };
            self.forming.insert(rendezvous.clone(), group);
        }
        let exporter = &store.members.connected(member).exporter;
        let process = RankProcess { pid: exporter.pid, birth, program: exporter.program.clone() };
        self.forming.get_mut(&rendezvous).expect("it is forming").seats[rank] =
            Some(Seat { member, process });
        let deadline_ms = store.deadline_ms(wait);
        self.joiners.insert(connection, Joiner { rendezvous: rendezvous.clone(), rank, deadline_ms });
        self.form_if_complete(&rendezvous);
        self.expire(store);
        Ok(())
    }

    fn missing(&self, rendezvous: &Rendezvous) -> RankSet {
        let is_expected = |&rank: &usize| match rendezvous {
            Rendezvous::Name(_) => true,
            Rendezvous::Survivors(old) => self.formed.get(old).is_some_and(|old| old.seats[rank].is_some()),
        };
        let seats = &self.forming[rendezvous].seats;
        (0..seats.len()).filter(|&rank| seats[rank].is_none()).filter(is_expected).collect()
    }

    fn form_if_complete(&mut self, rendezvous: &Rendezvous) {
        if !self.forming.contains_key(rendezvous) || !self.missing(rendezvous).is_empty() {
            return;
        }
        let mut group = self.forming.remove(rendezvous).expect("it is forming");
        group.seats.retain(Option::is_some);
        let mut joiners = Vec::from_iter(self.joiners.extract_if(|_, it| it.rendezvous == *rendezvous));
        joiners.sort_by_key(|(_, joiner)| joiner.rank);
        for (rank, (connection, _)) in joiners.into_iter().enumerate() {
            let reply = Reply::Joined { rank, roster: group.roster(true) };
            self.events.push(GroupEvent::Reply(connection, Ok(reply)));
        }
        self.formed.insert(group.page.id, group);
    }

    /// Frees the seat of a connection that was waiting to join, and says whether it was.
    pub fn stop_waiting(&mut self, store: &mut Store, connection: ConnectionId) -> bool {
        let Some(Joiner { rendezvous, rank, .. }) = self.joiners.remove(&connection) else { return false };
        let seats = &mut self.forming.get_mut(&rendezvous).expect("a joiner has its group").seats;
        seats[rank] = None;
        if seats.iter().all(Option::is_none) {
            self.forming.remove(&rendezvous).into_iter().for_each(|group| group.end(store));
        }
        true
    }

    pub fn next_deadline_ms(&self) -> Option<u64> {
        self.joiners.values().map(|joiner| joiner.deadline_ms).filter(|&due_ms| due_ms != NEVER).min()
    }

    /// Answers the joiners whose time is up. None of them blames another.
    pub fn expire(&mut self, store: &mut Store) {
        let overdue = self.joiners.iter().filter(|(_, joiner)| joiner.deadline_ms <= store.now_ms);
        let timeouts = Vec::from_iter(overdue.map(|(&connection, Joiner { rendezvous, .. })| {
            let (name, missing) = (Quoted(&self.forming[rendezvous].name), self.missing(rendezvous));
            (connection, error!(Timeout, "{missing} of group {name} did not come in time"))
        }));
        for (connection, timeout) in timeouts {
            self.stop_waiting(store, connection);
            self.events.push(GroupEvent::Reply(connection, Err(timeout)));
        }
    }

    pub fn leave(&mut self, store: &mut Store, member: MemberId, id: GroupId, rank: usize) {
        let Some(group) = self.formed.get_mut(&id).filter(|group| group.is_seated(rank, member)) else {
            return;
        };
        group.seats[rank] = None;
        self.events.push(GroupEvent::RankGone(id, rank));
        if group.seats.iter().all(Option::is_none) {
            self.formed.remove(&id).into_iter().for_each(|group| group.end(store));
        }
        self.form_if_complete(&Rendezvous::Survivors(id));
    }

    pub fn clean_up_after(&mut self, store: &mut Store, member: MemberId) {
        let own = Vec::from_iter(self.formed.iter().flat_map(|(&id, group)| {
            (0..group.seats.len())
                .filter(move |&rank| group.is_seated(rank, member))
                .map(move |rank| (id, rank))
        }));
        own.into_iter().for_each(|(id, rank)| self.leave(store, member, id, rank));
    }

    pub fn add_block(
        &mut self,
        store: &mut Store,
        member: MemberId,
        id: GroupId,
        block: Block,
    ) -> Result<()> {
        let (group, block_id) = (self.formed.get_mut(&id).ok_or_else(no_such_group)?, block.id);
        store.keep_block(member, block)?;
        group.blocks.insert(block_id);
        Ok(())
    }

    pub fn drop_blocks(&mut self, store: &mut Store, id: GroupId, blocks: Vec<BlockId>) {
        let Some(group) = self.formed.get_mut(&id) else { return };
        blocks
            .into_iter()
            .filter(|block| group.blocks.remove(block))
            .for_each(|block| store.let_block_go(block));
    }

    /// By name.
    pub fn list(&self) -> Vec<Roster> {
        let forming = self.forming.iter().filter(|(rendezvous, _)| matches!(rendezvous, Rendezvous::Name(_)));
        let formed = self.formed.values().map(|group| group.roster(true));
        let mut all = Vec::from_iter(formed.chain(forming.map(|(_, group)| group.roster(false))));
        all.sort_by(|a, b| (&a.name, a.page.id).cmp(&(&b.name, b.page.id)));
        all
    }
}

fn no_such_group() -> Error {
    error!(Gone, "this process has left the group")
}
