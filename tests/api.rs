//! The Rust API as another crate sees it. Such a program has no command beside it, so it is its own keeper.
//! The tests of device slices need a driver, real or simulated, and run with `--include-ignored`.

use std::sync::Mutex;
use std::time::Duration;

use gpuferry::cudarc::driver::CudaContext;
use gpuferry::*;

/// Nothing outlasts the test.
fn open(test: &str) -> (Space, Options<'static>) {
    let space = Space::open(Some(&format!("api-{}-{test}", std::process::id()))).unwrap();
    (space, Options::new().lifetime(Lifetime::Process))
}

fn export<'a>(space: &Space, source: impl Into<Source<'a>>) -> Key {
    space.export(None, source, &Options::new().lifetime(Lifetime::Process)).unwrap().into()
}

#[test]
fn elements_keep_their_indices_between_orders() -> Result<()> {
    let (space, plain) = open("orders");
    let keys = [
        export(&space, Source::from(&[1, 2, 3, 4, 5, 6]).with_shape([2, 3], Order::RowMajor)),
        export(&space, Source::from(&[10, 40, 20, 50, 30, 60]).with_shape([2, 3], Order::ColumnMajor)),
    ];
    let sum = space.fetch(Query::Reduce(Op::Sum, &keys), &plain.order(Order::RowMajor))?;
    assert_eq!((sum.place(), sum.to_vec::<i32>()?), (Place::Host, vec![11, 22, 33, 44, 55, 66]));
    let strict = space.fetch(Query::Reduce(Op::Sum, &keys), &plain.any_order(false));
    assert_eq!(strict.unwrap_err().status(), Status::Mismatch);

    let joined = space.fetch(Query::Concat(-1, &keys), &plain)?;
    assert_eq!(joined.layout().shape(), [2, 6]);
    assert_eq!(joined.to_vec::<i32>()?, [1, 2, 3, 10, 20, 30, 4, 5, 6, 40, 50, 60]);
    let refusal = space.fetch(Query::Concat(-3, &keys), &plain).unwrap_err();
    assert_eq!(refusal.to_string(), "fetch: the axis is -3, but the arrays have 2 dimensions");
    Ok(())
}

#[test]
fn an_interrupted_fill_leaves_its_message() -> Result<()> {
    let (space, plain) = open("interrupted-fill");
    let (group, mut found) = (Group::join(&space, "alone", 0, 1, &plain)?, [0; 2]);
    group.send(&[1, 2], 0, 0, &plain)?;
    let pause = Pause::new(Duration::from_millis(1)).unless_interrupted(|| true);
    let filled = group.receive(Sender::Any, 0, None, &plain)?.fill(0, &mut [0; 2], &plain.pause(&pause));
    assert_eq!(filled.unwrap_err().status(), Status::Pending);
    group.receive(Sender::Any, 0, Some((&mut found).into()), &plain.timeout(Duration::ZERO))?;
    assert_eq!(found, [1, 2]);
    Ok(())
}

#[test]
fn a_received_message_frees_its_room_though_its_sender_never_sends_again() -> Result<()> {
    let (space, plain) = open("message-room");
    let (group, mut large) = (Group::join(&space, "alone", 0, 1, &plain)?, vec![7u8; 5 << 20]);
    group.send(&large, 0, 0, &plain)?;
    group.receive(Sender::Any, 0, Some((&mut large).into()), &plain)?;
    let block_count = || unstable::usage(&space).map(|places| places["host"].blocks);
    let before = block_count()?;
    group.broadcast(0, Some((&large).into()), None, &plain)?;
    assert_eq!(block_count()?, before);
    Ok(())
}

#[test]
fn a_slice_is_never_seen_as_more_than_it_is() {
    let (space, plain) = open("bounds");
    let (key, mut small) = (export(&space, &[1u8; 64]), [0u8; 8]);
    let layout = Layout::new(Type::U8, Order::RowMajor, [64]).unwrap();
    let refusals = [
        space.read(Query::Array(&key), &mut small, &plain).unwrap_err(),
        space.read(Query::Array(&key), Target::from(&mut small).with_layout(layout), &plain).unwrap_err(),
        space.export(None, Source::from(&small).with_shape([3, 3], Order::RowMajor), &plain).unwrap_err(),
        space.fetch(Query::Array(&key), &plain).unwrap().to_vec::<i8>().unwrap_err(),
    ];
    assert_eq!(refusals.each_ref().map(Error::status), [Status::Mismatch; 4]);
    assert_eq!(
        refusals[2].to_string(),
        "export: a u8 8 array can't be seen as u8 3x3, which has another size"
    );
    assert!(refusals[0].to_string().ends_with("is u8 64, but the target is u8 8. A slice is a vector of its own type, unless it is given a shape or a layout"));
    assert_eq!(small, [0; 8]);
}

#[test]
fn other_types_travel_as_their_parts_or_bytes() -> Result<()> {
    let (space, plain) = open("types");
    let complex = Layout::new(Type::ComplexF32, Order::RowMajor, [1])?;
    let key = export(&space, Source::from(&[0f32, 2.0]).with_layout(complex.clone()));
    let mut square = [0f32; 2];
    space.read(
        Query::Reduce(Op::Prod, &[key.clone(), key]),
        Target::from(&mut square).with_layout(complex),
        &plain,
    )?;
    assert_eq!(square, [-4.0, 0.0]);

    let (key, mut bytes) = (export(&space, &[true, false]), [9u8; 2]);
    let logical = Layout::new(Type::Bool, Order::RowMajor, [2])?;
    space.read(Query::Array(&key), Target::from(&mut bytes).with_layout(logical), &plain)?;
    assert_eq!(bytes, [1, 0]);
    assert_eq!(space.fetch(Query::Array(&key), &plain)?.to_vec::<u8>()?, [1, 0]);
    Ok(())
}

#[test]
fn a_raw_pointer_may_have_strides_and_is_checked() -> Result<()> {
    let (space, plain) = open("raw");
    let (values, layout) = ([1u16, 2, 3, 4, 5], Layout::new(Type::U16, Order::RowMajor, [3])?);
    let at = |data: *const u16| RawArray {
        data: data.cast_mut().cast(),
        place: Place::Host,
        layout: layout.clone(),
    };
    // SAFETY: the first lies within `values`, and the others are refused.
    let [backwards, miscounted, nowhere] = unsafe {
        [
            Source::from_raw(at(values.as_ptr().add(4)), Some(&[-2])),
            Source::from_raw(at(values.as_ptr()), Some(&[1, 1])),
            Source::from_raw(at(16 as *const u16), None),
        ]
    };
    assert_eq!(space.fetch(Query::Array(&export(&space, backwards)), &plain)?.to_vec::<u16>()?, [5, 3, 1]);
    assert_eq!(space.export(None, miscounted, &plain).unwrap_err().status(), Status::InvalidArgument);
    assert_eq!(space.export(None, nowhere, &plain).unwrap_err().status(), Status::BadPointer);
    Ok(())
}

#[test]
fn a_paused_read_resumes_and_an_uncommitted_one_releases_nothing() -> Result<()> {
    let (space, plain) = open("pause");
    let (key, pause) = (Key::parse("late")?, Pause::new(Duration::from_millis(1)));
    let waiting = plain.timeout(Duration::MAX).release(true).pause(&pause);
    assert_eq!(
        space.prepare(Query::Array(&key), &waiting).err().map(|it| it.status()),
        Some(Status::Pending)
    );
    let ticket = space.export(Some("late"), &[7i64], &plain)?;
    let mut read = loop {
        match space.prepare(Query::Array(&key), &waiting) {
            Err(cause) if cause.status() == Status::Pending => {}
            read => break read?,
        }
    };
    assert_eq!((read.ticket(), read.fill_new(&plain)?.to_vec::<i64>()?), (ticket, vec![7]));
    drop(read);
    assert_eq!(space.import(&key, &plain)?.ticket(), Some(ticket));
    Ok(())
}

#[test]
fn what_the_manual_calls_send_is() {
    fn is_send<T: Send>() {}
    is_send::<(Space, &Space, Array, Buffer, Read, Cluster, Source, Target, Options, Entry, Error)>();
}

/// The cache of dropped results belongs to the process.
static GPU: Mutex<()> = Mutex::new(());

#[test]
#[ignore = "needs a driver"]
fn device_slices_are_read_and_filled_behind_their_streams() -> Result<(), Box<dyn std::error::Error>> {
    let (_alone, (space, plain)) = (GPU.lock(), open("slices"));
    let context = CudaContext::new(0)?;
    for stream in [context.default_stream(), context.new_stream()?] {
        let (ones, mut part) =
            (stream.clone_htod(&vec![1f32; 1 << 20])?, stream.alloc_zeros::<f32>(1 << 20)?);
        stream.memcpy_dtod(&ones, &mut part)?;
        let keys = [export(&space, &part.slice(..1000)), export(&space, &[2f32; 1000])];
        stream.memset_zeros(&mut part)?;
        space.read(Query::Reduce(Op::Sum, &keys), &mut part.slice_mut(1..1001), &plain)?;
        let found = stream.clone_dtoh(&part)?;
        assert_eq!((found[0], &found[1..1001], found[1001]), (0.0, &[3.0; 1000][..], 0.0));

        let result = space.fetch(Query::Array(&export(&space, &part)), &plain)?;
        assert_eq!((result.place(), result.to_vec::<f32>()?), (Place::Gpu(0), found));
    }
    Ok(())
}

#[test]
#[ignore = "needs a driver"]
fn this_program_is_its_own_stager_too() -> Result<()> {
    let (_alone, (space, plain)) = (GPU.lock(), open("stager"));
    let values = Vec::from_iter(0..1u32 << 20);
    let key = export(&space, &Array::copy_of(&values, Place::Gpu(0))?);
    let result = space.fetch(Query::Array(&key), &plain.routes(Route::Staged))?;
    assert_eq!((last_routes(), result.to_vec::<u32>()?), (Route::Staged.into(), values));
    Ok(())
}

#[test]
#[ignore = "needs a driver"]
fn a_dropped_result_is_ordinary_memory_that_the_next_one_reuses() -> Result<()> {
    let (_alone, (space, plain)) = (GPU.lock(), open("cache"));
    let key = export(&space, &[5u32; 12345]);
    let fetch = || space.fetch(Query::Array(&key), &plain.place(Place::Gpu(0)));
    let first = fetch()?.raw()?.data;
    assert!(inspect_pointer(first).is_some_and(|memory| memory.kind == MemoryKind::Device));
    assert_eq!(fetch()?.raw()?.data, first);
    empty_cache();
    assert!(inspect_pointer(first).is_none_or(|memory| memory.kind != MemoryKind::Device));
    Ok(())
}
