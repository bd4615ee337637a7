//! The messages about groups, with every variant.

use crate::ipc::{GroupJoin, RankProcess, Rendezvous, Reply, Request, Roster};
use crate::model::{Block, BlockKind, Wait};

/// It needs all 64 bits.
const GROUP: u64 = 0xfedc_ba98_7654_3210;

fn block() -> Block {
    Block { id: GROUP, size_bytes: 1 << 20, kind: BlockKind::Host }
}

pub fn requests() -> [Request; 6] {
    let join = |rendezvous| {
        let (rank, size, format, page_bytes, birth) = (3, 200, 1, 1 << 20, 77);
        Request::JoinGroup(GroupJoin {
            rendezvous,
            rank,
            size,
            format,
            page_bytes,
            birth,
            wait: Wait::Forever,
        })
    };
    [
        join(Rendezvous::Name("größe".into())),
        join(Rendezvous::Survivors(GROUP)),
        Request::LeaveGroup { group: GROUP, rank: 3 },
        Request::AddGroupBlock { group: 7, block: block() },
        Request::DropGroupBlocks { group: 7, blocks: vec![GROUP, 2] },
        Request::ListGroups,
    ]
}

pub fn replies() -> [Reply; 2] {
    let ranks = vec![None, Some(RankProcess { pid: 4711, birth: 77, program: "MATLAB".into() })];
    let roster = Roster { name: "größe".into(), page: block(), format: 2, is_formed: true, ranks };
    [Reply::Joined { rank: 1, roster: roster.clone() }, Reply::Groups(vec![roster])]
}
