//! Importing: in place where a route allows, else as a private copy.

use std::ops::Range;
use std::sync::Arc;

use super::buffer::{Buffer, Role};
use super::buffer_memory::{Memory, open_place};
use super::call::remember_routes;
use super::callers_work::begin_on;
use super::options::Options;
use super::query::{Query, ReadPlan};
use super::reader::Reader;
use super::space::Space;
use super::views::Target;
use crate::compute::{PackedValues, PartRange};
use crate::cuda::{self, Fence, Gpu};
use crate::memory::{Mapping, Rule};
use crate::model::{
    self, ALIGNMENT_BYTES, Array, Description, GPU_PART, HOST_PART, Key, Layout, Location, Place, Ranges,
    Result, Routes, Status, bail,
};
use crate::session::{HeldValues, Hold, routes_to_part};
use crate::transfer::with_new_stagers;

impl Space {
    /// An export as a buffer: mapped in place where a route allows, and else a private copy. It is read-only unless
    /// both sides ask for it to be writable, and it outlasts the export. A tree's host arrays stay on the host.
    pub fn import(&self, key: &Key, options: &Options) -> Result<Buffer> {
        let (buffer, routes) = options.run("import", || self.map_or_copy(key, options))?;
        remember_routes(routes);
        Ok(buffer)
    }

    fn map_or_copy(&self, key: &Key, given: &Options) -> Result<(Buffer, Routes)> {
        begin_on(given.core.stream)?;
        if let Some(Place::Gpu(ordinal)) = given.placement.place {
            cuda::device(ordinal)?;
        }
        let reader = self.prepare_behind(Query::Array(key), &Fence::default(), given)?;
        let (result, options) = (reader.planned.describe(), &given.core);
        let place = given.placement.place_for(result.came_from_gpu);
        if options.writable && !reader.planned.hold.exports[0].1.is_writable {
            bail!(Denied, "key {key} is read-only: its exporter did not allocate it as WRITABLE");
        }
        let places = match &reader.planned.plan {
            ReadPlan::Array(_) => Some(vec![(GPU_PART, 0)]),
            ReadPlan::Value(plan) => plan.places_of_copy()?,
        };
        let Some(places) = places else { return copy_box(reader, result.layout, place) };
        let Some(tree) = result.tree else {
            let (Description { layout, .. }, (part, start)) = (result, places[0]);
            let piece = Piece { part, start, layout, place };
            return import_pieces(key, reader.planned.hold, [piece], options)
                .map(|([buffer], routes)| (buffer, routes));
        };
        let sizes = tree.outline.structure.arrays().map(|array| array.layout.size_bytes());
        let stretches = [HOST_PART, GPU_PART].map(|part| {
            let own = places.iter().zip(sizes.clone()).filter(|&(place, size)| place.0 == part && size > 0);
            let all = own.map(|(&(_, start), size)| start - start % ALIGNMENT_BYTES..start + size);
            all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
        });
        let pieces = [(HOST_PART, Place::Host), (GPU_PART, place)].map(|(part, place)| {
            let stretch: &Range<usize> = &stretches[part];
            Piece { part, start: stretch.start, layout: Layout::of_bytes(stretch.len()), place }
        });
        let (parts, routes) = import_pieces(key, reader.planned.hold, pieces, options)?;
        let within = places.iter().map(|&(part, start)| (part, start.saturating_sub(stretches[part].start)));
        Ok((Buffer::of_tree(&tree.outline, within, parts)?, routes))
    }
}

/// An array in one part of an export, and where it is wanted.
struct Piece {
    part: usize,
    start: usize,
    layout: Layout,
    place: Place,
}

enum Imported {
    Mapped(Arc<Mapping>, Location),
    Copied(Memory),
}

/// The first piece that is mapped keeps the hold, so it must be dropped last.
fn import_pieces<const N: usize>(
    key: &Key,
    mut hold: Hold,
    pieces: [Piece; N],
    options: &model::Options,
) -> Result<([Buffer; N], Routes)> {
    let (session, serial, mut routes) = (hold.session.clone(), hold.exports[0].0, Routes::NONE);
    let mut imported = Vec::new();
    for piece in &pieces {
        let gpu = open_place(piece.place, &piece.layout)?;
        let (memory, taken) = match map_piece(key, &hold, piece, gpu.as_ref(), options)? {
            Some(mapped) => mapped,
            None => copy_piece(&hold, piece, gpu.as_ref(), options.routes)?,
        };
        routes |= taken;
        let address = match &memory {
            Imported::Mapped(mapping, at) => {
                mapping.region().part(at.offset_bytes, piece.layout.size_bytes())?.address()
            }
            Imported::Copied(memory) => memory.region().address(),
        };
        imported.push((memory, gpu, Array { address, place: piece.place, layout: piece.layout.clone() }));
    }
    match imported.iter().any(|(memory, ..)| matches!(memory, Imported::Mapped(..))) {
        true if options.release => hold.release()?,
        true => {}
        false => hold.commit(options.release, None)?,
    }
    let mut buffers = imported.into_iter().map(|(imported, gpu, array)| {
        let (memory, rule) = match imported {
            Imported::Copied(memory) => (memory, Rule::Own),
            Imported::Mapped(mapping, location) => {
                let rule = if options.writable {
                    Rule::Writable(location.block.id, location.offset_bytes)
                } else {
                    Rule::Imported
                };
                (Memory::Mapped { mapping, location, hold: hold.take() }, rule)
            }
        };
        Buffer::new(session.clone(), array, gpu, Role::Importer(Some(serial)), memory, rule)
    });
    Ok((std::array::from_fn(|_| buffers.next().expect("each piece has one")), routes))
}

/// `None` where only a copy will do.
fn map_piece(
    key: &Key,
    hold: &Hold,
    piece: &Piece,
    gpu: Option<&Gpu>,
    options: &model::Options,
) -> Result<Option<(Imported, Routes)>> {
    let (session, export) = (&hold.session, &hold.exports[0].1);
    let Some(location) = export.part(piece.part).0.filter(|_| !piece.layout.is_empty()) else {
        return Ok(None);
    };
    // A GPU's array that went through a host block would be slow to use from there.
    let is_upload = location.block.gpu().is_none() && gpu.is_some();
    let allowed = routes_to_part(export, piece.part, options.routes);
    let in_place = match is_upload && export.came_from_gpu && piece.part == GPU_PART {
        true => Ok(None),
        false => {
            session.importer.open_in_place(&session.client, &location.block, gpu, options.writable, allowed)
        }
    };
    match in_place {
        Ok(Some((route, mapping))) => {
            let location =
                Location { offset_bytes: location.offset_bytes + piece.start, block: location.block.clone() };
            Ok(Some((Imported::Mapped(mapping, location), route.into())))
        }
        Ok(None) if export.is_writable => bail!(
            NoRoute,
            "key {key} is WRITABLE, so it imports only in place, and no allowed route maps it for {}. Read a copy of it",
            piece.place
        ),
        Ok(None) => Ok(None),
        // It could not be pinned.
        Err(cause)
            if is_upload
                && !export.is_writable
                && matches!(cause.status, Status::NoRoute | Status::OutOfMemory) =>
        {
            Ok(None)
        }
        Err(cause) => Err(cause.within(format_args!("key {key}"))),
    }
}

fn copy_piece(hold: &Hold, piece: &Piece, gpu: Option<&Gpu>, allowed: Routes) -> Result<(Imported, Routes)> {
    let size_bytes = piece.layout.size_bytes();
    let memory = Memory::allocate(&hold.session, gpu, size_bytes, &model::Options::default())?;
    if size_bytes == 0 {
        return Ok((Imported::Copied(memory), Routes::NONE));
    }
    let values = HeldValues { hold, allowed, fence: &Fence::default() };
    let wanted = [PartRange { value: 0, part: piece.part, bytes: piece.start..piece.start + size_bytes }];
    // SAFETY: the memory was just allocated.
    let copy = || unsafe { values.open(gpu, &wanted)?.copy_to(memory.region(), &Ranges::whole(size_bytes)) };
    with_new_stagers(copy).map(|routes| (Imported::Copied(memory), routes))
}

/// A box is not dense where it lies, so it is always a private copy.
fn copy_box(mut reader: Reader, layout: Layout, place: Place) -> Result<(Buffer, Routes)> {
    if reader.options.writable {
        bail!(
            InvalidArgument,
            "a part is imported as a copy, so it can't be WRITABLE. Import the whole array"
        );
    }
    let (session, gpu) = (reader.planned.hold.session.clone(), open_place(place, &layout)?);
    let memory = Memory::allocate(&session, gpu.as_ref(), layout.size_bytes(), &model::Options::default())?;
    let (array, role) = (
        Array { address: memory.region().address(), place, layout },
        Role::Importer(Some(reader.planned.ticket.serial)),
    );
    let mut buffer = Buffer::new(session, array, gpu, role, memory, Rule::Own);
    let routes = reader.fill_behind(&Target::from(&mut buffer).check_value()?, &Fence::default())?;
    reader.commit().map(|()| (buffer, routes))
}
