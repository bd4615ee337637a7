//! A message of every kind, with every variant. Neighbouring fields differ, so that a swap changes the bytes.

use super::{groups, record, variants};
use crate::ipc::{
    Addition, AdditionExtension, BlockUsage, Collection, Export, ExportedTree, Exporter, Hello, Listed,
    ListedQueue, ListedTotal, Outcome, Publication, QueueAction, QueueCall, Reply, Request, Revision, Search,
    Span, StagerRequest, Summary, SummaryExtension, Welcome,
};
use crate::model::{
    Arithmetic, ArithmeticExtension, Block, BlockKind, Error, GpuId, Layout, Lifetime, Location, Node, Op,
    Order, Origin, Outline, Place, Reference, Result, Status, Tree, Type, Wait,
};

const GPU: GpuId = GpuId { uuid: *b"\x00\x01\x7f\x80\xff-some-uuid-", is_mig: true };
const ARITHMETIC: Arithmetic = Arithmetic { op: Op::Max, saturate: true, omit_nan: false, extension: None };
const REVISION: Revision = Revision { tag: LARGE, additions: 3 };
/// It needs all 64 bits.
const LARGE: u64 = 0xfedc_ba98_7654_3210;

pub fn records() -> Vec<String> {
    let origin = Origin { machine: u32::MAX, space: 2, keeper: LARGE };
    let refusal = |status| Error::new(status, "the reason");
    let status = |name: &&str| serde_json::from_value::<Status>((*name).into()).unwrap();

    let mut records = vec![
        record(&Hello { versions: (1, 2), member: LARGE, exporter: exporter() }),
        record::<Result<Welcome>>(&Ok(Welcome { version: 1, origin })),
        record::<Result<Welcome>>(&Err(refusal(Status::VersionMismatch))),
        record::<Result<()>>(&Ok(())),
        record::<Result<()>>(&Err(refusal(Status::NoGpu))),
    ];
    records.extend(requests().iter().map(record));
    let refusals = variants::<Status>().iter().map(status).map(refusal).map(Err);
    records.extend(replies().into_iter().map(Ok).chain(refusals).map(|reply: Result<Reply>| record(&reply)));
    records.extend(orders().iter().map(record));
    records.push(record::<Result<Welcome>>(&Ok(Welcome { version: 2, origin })));
    records.extend(requests_of_version_2().iter().map(record));
    records.extend(replies_of_version_2().map(|reply| record::<Result<Reply>>(&Ok(reply))));
    records.extend(requests_of_version_3().iter().map(record));
    records.extend(replies_of_version_3().into_iter().map(|reply| record::<Result<Reply>>(&Ok(reply))));
    records.extend(groups::requests().iter().map(record));
    records.extend(groups::replies().map(|reply| record::<Result<Reply>>(&Ok(reply))));
    records
}

fn exporter() -> Exporter {
    Exporter { pid: 4711, program: "MATLAB".into() }
}

fn layout() -> Layout {
    Layout::new(Type::F32, Order::RowMajor, vec![3, 1 << 33, 5]).unwrap()
}

fn blocks() -> [Block; 3] {
    let handle = Box::new(postcard::from_bytes(&Vec::from_iter(100..164)).unwrap());
    let loan = BlockKind::Loan { gpu: GPU, handle, lender: LARGE, base: 0x7fad_1b20_0000, buffer_id: 9 };
    [BlockKind::Host, BlockKind::Vmm(GPU), loan].map(|kind| Block { id: LARGE, size_bytes: 1 << 40, kind })
}

fn export() -> Export {
    let [_, block, _] = blocks();
    let location = Some(Location { block, offset_bytes: 1 << 34 });
    Export { layout: layout(), location, came_from_gpu: true, is_writable: false, tree: None }
}

const TYPES_OF_VERSION_1: usize = 15;

fn empty(element: Type) -> Export {
    let layout = Layout::new(element, Order::ColumnMajor, vec![0]).unwrap();
    Export { layout, location: None, came_from_gpu: false, is_writable: true, tree: None }
}

fn publish(export: Export, total: Option<Arithmetic>, name: Option<&str>, lifetime: Lifetime) -> Request {
    let (may_replace, name) = (name.is_some(), name.map(str::to_owned));
    Request::Publish(Publication { export, total, name, may_replace, lifetime, tag: LARGE })
}

fn publish_each(types: &[Type]) -> impl Iterator<Item = Request> {
    types.iter().map(|&element| publish(empty(element), None, None, Lifetime::Process))
}

pub fn requests() -> Vec<Request> {
    let keys = vec![Reference::Serial(LARGE), Reference::Name("größe/1".into())];
    let new_total =
        |op| publish(empty(Type::F64), Some(Arithmetic { op, ..ARITHMETIC }), None, Lifetime::Space);
    let outcomes = [Outcome::Started(export(), LARGE), Outcome::Added, Outcome::Untouched, Outcome::Broken];

    let mut requests = vec![
        publish(export(), None, Some("part/1"), Lifetime::Kept),
        Request::Find(Search { keys: keys.clone(), after: 7, wait: Wait::Milliseconds(LARGE), hold: true }),
        Request::Finish { hold: LARGE, succeeded: true, release: false },
        Request::Reclaim { serial: LARGE, wait: Wait::Forever },
        Request::Handles(vec![LARGE, 2]),
        Request::SyncBlocks { retired: vec![LARGE], mapped: vec![2, 3] },
        Request::List { prefix: "part/".into(), after: LARGE },
        Request::StartStager(GPU),
        Request::Census,
        Request::BeginAddition {
            total: 7,
            addition: Addition { layout: layout(), came_from_gpu: true, extension: None, partial: LARGE },
        },
        Request::Seal { total: 7, collection: Collection { expected: LARGE, wait: Wait::Never, hold: true } },
    ];
    requests.extend(blocks().map(Request::AddBlock));
    requests.extend(keys.into_iter().map(Request::Release));
    requests.extend(outcomes.map(|outcome| Request::EndAddition { total: 7, partial: LARGE, outcome }));
    requests.extend(publish_each(&Type::ALL[..TYPES_OF_VERSION_1]));
    requests.extend(Op::BASIC.map(new_total));
    requests
}

fn replies() -> Vec<Reply> {
    let summary = Summary {
        arithmetic: ARITHMETIC,
        layout: layout(),
        came_from_gpu: true,
        extension: None,
        count: LARGE,
    };
    let listed = Listed {
        serial: 7,
        name: Some("gradient".into()),
        export: export(),
        lifetime: Lifetime::Kept,
        age_ms: LARGE,
        exporter: exporter(),
        total: Some(ListedTotal { op: Op::Mean, count: 40, partials: 3, size_bytes: LARGE }),
    };
    vec![
        Reply::Done,
        Reply::Published { serial: LARGE, freed: vec![2, LARGE] },
        Reply::Exports { hold: LARGE, exports: vec![(7, export())] },
        Reply::Missing { index: 99_999 },
        Reply::Handles(vec![LARGE, 2]),
        Reply::BlocksSynced { freed: vec![LARGE], dead: vec![2, 3] },
        Reply::Page(vec![listed]),
        Reply::Census { keys: 1_000_000, size_bytes: LARGE, spare_bytes: 1 << 40 },
        Reply::IsTotal { index: 2, serial: LARGE, summary: Some(summary.clone()) },
        Reply::Begun { arithmetic: ARITHMETIC, partial: Some(LARGE) },
        Reply::Sealed { summary, hold: LARGE, partials: vec![(7, export())] },
    ]
}

pub fn requests_of_version_2() -> Vec<Request> {
    let addition = || Addition { layout: layout(), came_from_gpu: true, extension: None, partial: 2 };
    let (name, lifetime) = (Some("part/1".into()), Lifetime::Space);
    let swap = |base| Request::SwapPartial { total: 7, addition: addition(), base, export: export(), tag: 5 };
    let float8 = empty(Type::F8E5M2);
    let mut requests = vec![
        Request::PublishCopy(Publication {
            export: export(),
            total: None,
            name,
            may_replace: true,
            lifetime,
            tag: LARGE,
        }),
        Request::FindCopies(Search {
            keys: vec![Reference::Serial(LARGE)],
            after: 7,
            wait: Wait::Forever,
            hold: true,
        }),
        Request::Commit { hold: LARGE, release: true, read_on: Some(GPU), wants_reply: false },
        Request::Commit { hold: 7, release: false, read_on: None, wants_reply: true },
        Request::Cancel,
        Request::KeepAwake,
        Request::PeekPartial { total: 7, addition: addition() },
        swap(Some(REVISION)),
        swap(None),
        Request::AwaitChange,
        Request::HoldsCopies(7),
        Request::BeginAddition {
            total: 7,
            addition: Addition { layout: float8.layout.clone(), ..addition() },
        },
        Request::EndAddition { total: 7, partial: 2, outcome: Outcome::Started(float8, 5) },
    ];
    requests.extend(publish_each(&Type::ALL[TYPES_OF_VERSION_1..]));
    requests.extend([
        Request::Usage,
        Request::ClaimRoom { block: LARGE, end_bytes: 1 << 34 },
        Request::AdoptBlock { kind: BlockKind::Vmm(GPU), size_bytes: 1 << 34 },
    ]);
    requests
}

fn replies_of_version_2() -> [Reply; 9] {
    let [block, ..] = blocks();
    [
        Reply::CopyPublished { serial: LARGE, freed: vec![2, LARGE], read_on: Some(GPU) },
        Reply::NotAllCopies,
        Reply::Cancelled,
        Reply::Partial { arithmetic: ARITHMETIC, base: Some(REVISION) },
        Reply::Swapped { freed: vec![2, LARGE] },
        Reply::Stale,
        Reply::Usage(vec![BlockUsage { block, held_bytes: LARGE, live_bytes: 2 }]),
        Reply::Adopted(export().location.unwrap()),
        Reply::NoOrphan { orphan_bytes: LARGE },
    ]
}

/// It has every kind of node.
fn outline() -> Outline {
    let leaf = |element, shape: &[u64], place| (Layout::new(element, Order::RowMajor, shape).unwrap(), place);
    let mut tree = Tree::new(Node::Map).unwrap();
    let list = tree.add(0, "größe", Node::List(&[1, 2])).unwrap();
    tree.set_class(list, "cell").unwrap();
    tree.push(list, Node::Text("text")).unwrap();
    tree.push(list, Node::Nothing).unwrap();
    tree.add(0, -7, Node::Number(leaf(Type::F64, &[], Place::Host))).unwrap();
    let sparse = tree.add(0, "s", Node::Sparse(&[4, 1 << 33])).unwrap();
    tree.add(sparse, "values", Node::Array(leaf(Type::F32, &[3], Place::Gpu(0)))).unwrap();
    tree.add(sparse, "indices", Node::Array(leaf(Type::I64, &[2, 3], Place::Gpu(0)))).unwrap();
    tree.outline
}

fn tree_export() -> Export {
    let [block, ..] = blocks();
    let (outline, host_location) = (outline().id().unwrap(), Some(Location { block, offset_bytes: 256 }));
    Export {
        tree: Some(Box::new(ExportedTree { outline, leaves: 4, host_bytes: 1 << 34, host_location })),
        ..export()
    }
}

pub fn requests_of_version_3() -> Vec<Request> {
    let id = outline().id().unwrap();
    let extension = Some(AdditionExtension { outline: Some(id), weight: 0.25.into(), id: Some(-7) });
    let addition = Addition { layout: layout(), came_from_gpu: false, extension, partial: LARGE };
    let extension = Some(ArithmeticExtension { element: Some(Type::F64), operations: Some(id) });
    let new_total = |op, extension| {
        publish(empty(Type::F64), Some(Arithmetic { op, extension, ..ARITHMETIC }), None, Lifetime::Space)
    };
    let use_queue = |action| {
        Request::UseQueue(QueueCall {
            queue: Reference::Serial(7),
            action,
            wait: Wait::Forever,
            waited_ms: LARGE,
        })
    };
    vec![
        Request::AddOutline(id, outline().encode().unwrap().into()),
        Request::DropOutline(id),
        Request::Outline(id),
        publish(tree_export(), None, None, Lifetime::Kept),
        Request::BeginAddition { total: 7, addition },
        new_total(Op::NanSum, None),
        new_total(Op::NanMean, None),
        new_total(Op::ByBranch, extension),
        Request::NewQueue {
            publication: Publication {
                export: empty(Type::U8),
                total: None,
                name: Some("frames".into()),
                may_replace: false,
                lifetime: Lifetime::Kept,
                tag: 5,
            },
            capacity: Some(LARGE),
        },
        use_queue(QueueAction::Reserve),
        use_queue(QueueAction::ReserveEarly),
        use_queue(QueueAction::Take),
        use_queue(QueueAction::Close),
        Request::Put { hold: LARGE, export: export(), tag: 5, wants_reply: true },
        Request::EndWithSender,
    ]
}

fn replies_of_version_3() -> Vec<Reply> {
    let outlines = vec![outline().id().unwrap()];
    let extension = Some(SummaryExtension { has_arrays: true, outlines, weight: 2.5.into() });
    let summary =
        Summary { arithmetic: ARITHMETIC, layout: layout(), came_from_gpu: true, extension, count: LARGE };
    vec![
        Reply::Outline(vec![1, 2].into()),
        Reply::Room { hold: LARGE, freed: vec![2, LARGE], read_on: Some(GPU) },
        Reply::NotYet,
        Reply::Taken { hold: LARGE, queue: 7, export: export() },
        Reply::PageWithQueues(
            Vec::new(),
            vec![(7, ListedQueue { depth: 3, capacity: Some(LARGE), is_closed: true })],
        ),
        Reply::Repeated,
        Reply::Sealed { summary, hold: LARGE, partials: vec![(7, tree_export())] },
    ]
}

/// The keeper starts its own installation's stager, so that too can be older or newer than its reader.
fn orders() -> [StagerRequest; 4] {
    [
        StagerRequest::Attach { ring_bytes: 32 << 20 },
        StagerRequest::Open(blocks().into()),
        StagerRequest::Fill(vec![Span {
            block: LARGE,
            from: 1 << 34,
            ring_offset: 256,
            size_bytes: 4 << 20,
        }]),
        StagerRequest::Close(vec![LARGE, 2]),
    ]
}
