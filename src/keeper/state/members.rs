//! The connected processes, and what ends with each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::ipc::{Exporter, Hello, HoldId, MemberId, OLDEST_VERSION, RESTART_ADVICE, Tag, VERSION};
use crate::model::{BlockId, GpuId, MAX_PROCESSES, OutlineId, Result, Serial, bail};

pub type ConnectionId = usize;

/// A connected process.
#[derive(Default)]
pub struct Member {
    pub exporter: Arc<Exporter>,
    /// The protocol that it speaks.
    version: u32,
    connections: HashSet<ConnectionId>,
    pub holds: HashMap<HoldId, Vec<Serial>>,
    /// Those in which it may still put exports.
    pub blocks: HashSet<BlockId>,
    /// Those that it has added and not dropped, each as often as that.
    pub outlines: Vec<OutlineId>,
    /// Its exports of lifetime `Process`.
    pub process_exports: HashSet<Serial>,
    /// Its exports that ended since it was last told.
    pub freed: Vec<Tag>,
    /// How many blocks had died when it joined, or last asked about them.
    pub known_block_deaths: u64,
    /// That of the last read of any of its exports.
    pub read_on: Option<GpuId>,
}

#[derive(Default)]
pub struct Members {
    by_id: HashMap<MemberId, Member>,
    by_connection: HashMap<ConnectionId, MemberId>,
    protocol_1_count: usize,
}

impl Members {
    /// Gives the newest version that both ends speak.
    pub fn join(&mut self, connection: ConnectionId, hello: Hello, block_deaths: u64) -> Result<u32> {
        let (oldest, newest) = hello.versions;
        let version = newest.min(VERSION);
        if version < oldest.max(OLDEST_VERSION) {
            bail!(
                VersionMismatch,
                "its keeper speaks protocols {OLDEST_VERSION} to {VERSION}, and this library {oldest} to \
                 {newest}. {RESTART_ADVICE}"
            );
        }
        if self.by_id.len() >= MAX_PROCESSES && !self.by_id.contains_key(&hello.member) {
            bail!(Limit, "it already has {MAX_PROCESSES} processes, which is the limit");
        }
        self.protocol_1_count += usize::from(version == 1 && !self.by_id.contains_key(&hello.member));
        let program = hello.exporter.program.chars().take(64).collect();
        let member = self.by_id.entry(hello.member).or_insert_with(|| Member {
            exporter: Arc::new(Exporter { program, ..hello.exporter }),
            version,
            known_block_deaths: block_deaths,
            ..Member::default()
        });
        member.connections.insert(connection);
        self.by_connection.insert(connection, hello.member);
        Ok(version)
    }

    /// Gives the member, if this was its last connection.
    pub fn leave(&mut self, connection: ConnectionId) -> Option<(MemberId, Member)> {
        let id = self.by_connection.remove(&connection)?;
        let connections = &mut self.connected(id).connections;
        connections.remove(&connection);
        let left = if connections.is_empty() { self.by_id.remove_entry(&id) } else { None };
        left.inspect(|(_, member)| self.protocol_1_count -= usize::from(member.version == 1))
    }

    /// Where a member's exports were last read. Nowhere, while a member of protocol 1 is connected: that one may
    /// count on small exports being in host memory.
    pub fn read_on(&self, id: MemberId) -> Option<GpuId> {
        self.by_id[&id].read_on.filter(|_| self.protocol_1_count == 0)
    }

    /// The protocol that a connected member speaks.
    pub fn version(&self, id: MemberId) -> u32 {
        self.by_id[&id].version
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// For a connection that has joined.
    pub fn id_of(&self, connection: ConnectionId) -> MemberId {
        self.by_connection[&connection]
    }

    pub fn connections_of(&self, id: MemberId) -> Vec<ConnectionId> {
        self.get(id).into_iter().flat_map(|member| &member.connections).copied().collect()
    }

    pub fn get(&self, id: MemberId) -> Option<&Member> {
        self.by_id.get(&id)
    }

    pub fn get_mut(&mut self, id: MemberId) -> Option<&mut Member> {
        self.by_id.get_mut(&id)
    }

    /// For a member that has a connection.
    pub fn connected(&mut self, id: MemberId) -> &mut Member {
        self.get_mut(id).expect("a connection has its member")
    }
}
