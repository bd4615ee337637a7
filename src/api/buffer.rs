//! Buffers: allocating, lending, publishing without a copy, reclaiming and closing.

use std::sync::{Arc, Mutex, OnceLock, TryLockError};

use super::buffer_memory::{Memory, open_place};
use super::call::named;
use super::export::export_copy;
use super::options::Options;
use super::space::Space;
use super::views::{RawArray, Source, Target};
use crate::cuda::{self, Allocation, Fence, Gpu, refuse_capturing_stream, refuse_capturing_thread};
use crate::ipc::patience::Patience;
use crate::ipc::{Export, Request};
use crate::memory::{Claim, Recheck, Rule, View, wait_for_windows};
use crate::model::{
    self, Array, Block, BlockKind, Key, Layout, LoanHandle, Location, Place, Reference, Result, Route,
    Serial, Status, Ticket, Tree, bail, error,
};
use crate::os::sync::lock;
use crate::os::{Inheritable, Uninherited, process_token, random_id};
use crate::session::{Content, Handover, Recalls, Session, SharedOutline, Slots, Waiter};

/// A process's hold on shareable memory: allocated, lent, imported or pinned. It outlasts its [`Space`].
///
/// ```
/// # use gpuferry::*;
/// # let (space, plain) = (Space::open(Some(&format!("example-{}", std::process::id())))?, Options::new());
/// let mut buffer = space.alloc(Layout::new(Type::F32, Order::RowMajor, [3])?, Place::Host, &plain)?;
/// for step in 0..3 {
///     buffer.reclaim(&plain)?; // once the last round is released and read
///     copy(&mut buffer, &[step as f32; 3], &plain)?; // or a kernel writes to buffer.raw()?.data
///     let key = Key::from(buffer.publish(None, &plain)?);
///
///     let mapped = space.import(&key, &plain.release(true))?; // in another process
///     assert_eq!(Array::copy_of(&mapped, Place::Host)?.to_vec::<f32>()?, [step as f32; 3]);
/// }
/// # Ok::<(), Error>(())
/// ```
pub struct Buffer(Uninherited<Arc<Inner>>);

/// What a buffer that holds a tree has besides its host part.
pub(super) struct TreeParts {
    pub arrays: Arc<Tree<Array>>,
    pub gpu_part: Buffer,
}

pub(super) struct Inner {
    /// First, since an import's host part may have the hold for both.
    pub tree: OnceLock<TreeParts>,
    pub array: Array,
    /// The life of the context in which it was made.
    gpu: Option<Gpu>,
    role: Role,
    publication: Mutex<Option<(Serial, Vec<Claim>)>>,
    publishing: Mutex<()>,
    recalls: Recalls,
    _claim: Option<Claim>,
    shared: Option<Inheritable>,
    pub rule: Rule,
    pub memory: Memory,
    pub session: Arc<Session>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Owner {
        writable: bool,
    },
    /// Of this export. A window is of none.
    Importer(Option<Serial>),
}

impl Space {
    /// Shareable memory, whose contents are unspecified.
    pub fn alloc(&self, layout: Layout, place: Place, options: &Options) -> Result<Buffer> {
        options.run("alloc", || self.allocate(layout, place, &options.core))
    }

    /// Makes the caller's own `cudaMalloc` memory shareable. Readers can reach the whole allocation.
    ///
    /// # Safety
    /// The memory outlasts the buffer, which is [finished](Buffer::finish) before it is dropped. Nothing writes to it
    /// while it is published.
    pub unsafe fn lend<'a>(&self, source: impl Into<Source<'a>>, options: &Options) -> Result<Buffer> {
        let source = source.into();
        options.run("lend", || {
            refuse_capturing_stream(source.0.options(&options.core).stream)?;
            self.make_loan(&source.check_dense()?, &options.core)
        })
    }

    pub(super) fn allocate(&self, layout: Layout, place: Place, options: &model::Options) -> Result<Buffer> {
        refuse_capturing_stream(options.stream)?;
        let (session, gpu) = (self.session()?, open_place(place, &layout)?);
        let memory = Memory::allocate(&session, gpu.as_ref(), layout.size_bytes(), options)?;
        let array = Array { address: memory.region().address(), place, layout };
        let rule = match &memory {
            Memory::Slot(slot) if options.writable => {
                let Location { block, offset_bytes } = slot.location();
                Rule::Writable(block.id, offset_bytes)
            }
            _ => Rule::Own,
        };
        Ok(Buffer::new(session, array, gpu, Role::Owner { writable: options.writable }, memory, rule))
    }

    fn make_loan(&self, source: &View, options: &model::Options) -> Result<Buffer> {
        let (session, address) = (self.session()?, source.array.address);
        let refuse =
            |why: &dyn std::fmt::Display| error!(BadPointer, "{address:#x} can't be lent: {why}; use export");
        if options.writable {
            bail!(InvalidArgument, "a loan can't be WRITABLE: only an allocated buffer can");
        }
        let memory = match source.gpu.as_ref().zip(source.allocation) {
            None if source.layout().is_empty() => Memory::None,
            None => return Err(refuse(&"it is host memory")),
            Some((gpu, allocation)) => {
                allocation.loan_obstacle().map_or(Ok(()), |why| Err(refuse(&why)))?;
                source.kernel_region()?;
                let Allocation { base, size_bytes, buffer_id, .. } = allocation;
                let handle = Box::new(LoanHandle::new(gpu, base).map_err(|cause| refuse(&cause))?);
                let kind = BlockKind::Loan {
                    gpu: gpu.device().id,
                    handle,
                    lender: process_token(),
                    base,
                    buffer_id,
                };
                let block = Block { id: random_id()?, size_bytes, kind };
                session.add_block(&block, None)?;
                Memory::Lent(Location { block, offset_bytes: address - base })
            }
        };
        Ok(Buffer::new(
            session,
            source.array.clone(),
            source.gpu.clone(),
            Role::Owner { writable: false },
            memory,
            Rule::Own,
        ))
    }
}

impl Buffer {
    pub(super) fn new(
        session: Arc<Session>,
        array: Array,
        gpu: Option<Gpu>,
        role: Role,
        memory: Memory,
        rule: Rule,
    ) -> Self {
        let shared = memory.share_with_children();
        let _claim = memory.claim(&array, rule.clone(), gpu.as_ref());
        let publication = Mutex::default();
        Self(Uninherited::new(Arc::new(Inner {
            tree: OnceLock::new(),
            array,
            gpu,
            role,
            publication,
            publishing: Mutex::default(),
            recalls: Recalls::default(),
            _claim,
            shared,
            rule,
            memory,
            session,
        })))
    }

    pub(super) fn inner(&self) -> Result<&Arc<Inner>> {
        self.0.get().ok_or_else(|| {
            error!(Forked, "the buffer was inherited through a fork. Import it again in this process")
        })
    }

    /// Where it lies, for the caller's own kernels. It fails after a fork, or a reset that destroyed it.
    pub fn raw(&self) -> Result<RawArray> {
        named("raw", || {
            let inner = self.inner()?;
            if inner.tree.get().is_some() {
                bail!(Mismatch, "the buffer holds a tree, not an array");
            }
            inner.check_not_reset().map(|()| inner.array.clone().into())
        })
    }

    /// `None` for an array.
    pub(super) fn tree_arrays(&self) -> Result<Option<Arc<Tree<Array>>>> {
        let inner = self.inner()?;
        inner.parts().try_for_each(Inner::check_not_reset)?;
        Ok(inner.tree.get().map(|tree| tree.arrays.clone()))
    }

    /// The export that it was imported from, or is published as.
    pub fn ticket(&self) -> Option<Ticket> {
        let inner = self.0.get()?;
        let serial = if let Role::Importer(serial) = inner.role { serial } else { inner.serial() };
        serial.map(|serial| inner.session.ticket(serial))
    }

    /// Exports an allocated or lent buffer with no copy. Leave it alone until it is reclaimed.
    pub fn publish(&self, name: Option<&str>, options: &Options) -> Result<Ticket> {
        options.run("publish", || self.publish_as(name, options))
    }

    fn publish_as(&self, name: Option<&str>, given: &Options) -> Result<Ticket> {
        let (options, handover) =
            (&given.core, Handover::new(given.pause, ("publish", name, self as *const Self)));
        let name = name.map(Key::parse_name).transpose()?;
        let inner = self.inner()?;
        let Role::Owner { writable } = inner.role else {
            bail!(InvalidArgument, "an imported buffer or a window can't be published. Export a copy of it");
        };
        if options.writable && !writable {
            bail!(InvalidArgument, "the buffer was not allocated as WRITABLE");
        }
        refuse_capturing_stream(options.stream)?;
        for part in inner.parts() {
            part.check_not_reset()?;
            if let (Some(gpu), Memory::Slot(slot)) = (part.wait_for_caller(options)?, &part.memory) {
                slot.mapping().check_not_purged(&gpu, Recheck::AfterReset)?;
            }
        }
        // A signal's handler may run in mid-call and use the buffer, so nobody waits for this.
        let publishing = inner.publishing.try_lock();
        if matches!(publishing, Err(TryLockError::WouldBlock)) || inner.serial().is_some() {
            bail!(InvalidArgument, "the buffer is already published. Reclaim it first");
        }
        let content = Content::Buffer(&inner.recalls);
        let ticket = handover.resume_publishing().unwrap_or_else(|| {
            if inner.parts().any(|part| matches!(part.memory, Memory::Private(_))) {
                let (source, options) = (
                    Source::from(self).check_value()?,
                    model::Options { routes: Route::Host.into(), ..*options },
                );
                return export_copy(&inner.session, name, &source, content, &options, handover)
                    .map(|(ticket, _)| ticket);
            }
            let (export, slots, _shared) = inner.as_export()?;
            inner.session.publish(
                name,
                Export { is_writable: writable, ..export },
                content,
                slots,
                options,
                handover,
            )
        })?;
        let claim = |part: &Inner| part.memory.claim(&part.array, Rule::Published, part.gpu.as_ref());
        *lock(&inner.publication) =
            Some((ticket.serial, inner.parts().filter(|_| !writable).filter_map(claim).collect()));
        Ok(ticket)
    }

    /// Waits until the buffer's ticket is released and its readers are done.
    pub fn reclaim(&self, options: &Options) -> Result<()> {
        options.run("reclaim", || {
            let inner = self.inner()?;
            if let Role::Importer(_) = inner.role {
                bail!(InvalidArgument, "an imported buffer or a window can't be reclaimed. Close it");
            }
            let (mut waiter, wait) = (Waiter::new(options.pause), options.core.wait);
            waiter.outlast_readers(&inner.session, &inner.recalls, wait)?;
            let Some(serial) = inner.serial() else { return Ok(()) };
            waiter.ask(&inner.session, Request::Reclaim { serial, wait })?;
            lock(&inner.publication).take_if(|(current, _)| *current == serial);
            Ok(())
        })
    }

    /// What must come before dropping a buffer that was lent, or used through [`raw`](Self::raw): waits for the
    /// caller's GPU work, withdraws a loan and waits for its readers. After `Timeout` the buffer must be kept.
    /// A stream that is capturing a graph can't be waited for, and gives that too.
    pub fn finish(&self, options: &Options) -> Result<()> {
        named("finish", || {
            let inner = self.inner()?;
            refuse_capturing_stream(options.core.stream)
                .and_then(|()| refuse_capturing_thread())
                .map_err(|cause| error!(Timeout, "{cause}. The buffer is still open"))?;
            let (waited, mut unpaused) =
                (inner.parts().try_for_each(|part| part.wait_for_caller(&options.core).map(drop)), *options);
            unpaused.pause = None;
            let is_lent = matches!(inner.memory, Memory::Lent(_));
            match inner.withdraw_loan().and_then(|()| if is_lent { self.reclaim(&unpaused) } else { Ok(()) })
            {
                Err(cause) if cause.status != Status::Timeout => {
                    Err(cause.within("the loan is closed, but readers may remain"))
                }
                withdrawn => withdrawn.and(waited),
            }
        })
    }
}

impl<'a> From<&'a Buffer> for Source<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        match buffer.tree_arrays() {
            Ok(Some(tree)) => Self::of_owners_tree(tree),
            other => Self::of_owner(other.and_then(|_| buffer.raw())),
        }
    }
}

impl<'a> From<&'a mut Buffer> for Target<'a> {
    fn from(buffer: &'a mut Buffer) -> Self {
        match buffer.tree_arrays() {
            Ok(Some(tree)) => Self::of_owners_tree(tree),
            other => Self::of_owner(other.and_then(|_| buffer.raw())),
        }
    }
}

impl Inner {
    /// Itself, and for a tree its GPU part.
    fn parts(&self) -> impl Iterator<Item = &Inner> {
        std::iter::once(self).chain(self.tree.get().and_then(|tree| Some(&**tree.gpu_part.0.get()?)))
    }

    /// What publishing it in place hands over. A tree's outline must stay shared until then.
    fn as_export(&self) -> Result<(Export, Slots, Option<SharedOutline>)> {
        let mut slots = self
            .parts()
            .map(|part| if let Memory::Slot(slot) = &part.memory { Some(slot.clone()) } else { None });
        let own = slots.next().flatten();
        let Some(tree) = self.tree.get() else {
            let export = Export::of_array(
                self.array.layout.clone(),
                self.memory.location(),
                self.array.place != Place::Host,
            );
            return Ok((export, own.into(), None));
        };
        let (slots, outline) = (Slots([own, slots.next().flatten()]), &tree.arrays.outline);
        let shared = self.session.outlines.share(&self.session.client, &outline.without_texts())?;
        Ok((slots.as_tree(outline, shared.id()), slots, Some(shared)))
    }

    fn serial(&self) -> Option<Serial> {
        lock(&self.publication).as_ref().map(|(serial, _)| *serial)
    }

    fn check_not_reset(&self) -> Result<()> {
        match &self.gpu {
            Some(gpu) if self.memory.ends_with_a_reset() && !gpu.is_alive() => {
                bail!(
                    DeviceReset,
                    "{} was reset, which destroyed this buffer. Close it and make another",
                    self.array.place
                )
            }
            _ => Ok(()),
        }
    }

    /// Gives the buffer's context, in its present life.
    fn wait_for_caller(&self, options: &model::Options) -> Result<Option<Gpu>> {
        let reopened = self.gpu.as_ref().map(|gpu| Gpu::open(gpu.device().ordinal)).transpose()?;
        let is_lent = matches!(self.memory, Memory::Lent(_));
        // The caller may have pinned a host buffer.
        let allocation =
            (is_lent || self.array.place == Place::Host).then(|| cuda::inspect(self.array.address)).flatten();
        wait_for_windows(&self.array, options.stream)?;
        Fence::for_array(options.stream, reopened.as_ref(), allocation.as_ref())?.wait().map(|()| reopened)
    }

    /// Releases the ticket of a published loan.
    fn withdraw_loan(&self) -> Result<()> {
        let Some(serial) = self.serial().filter(|_| matches!(self.memory, Memory::Lent(_))) else {
            return Ok(());
        };
        self.session.client.send_or_defer(Request::Release(Reference::Serial(serial))).map(drop)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.take() {
            self.memory.end_sharing(shared, &self.rule, &self.session);
        }
        if let Memory::Lent(location) = &self.memory {
            Patience::BRIEF.during(|| {
                let _ = self.withdraw_loan();
                let _ = self.session.sync_blocks(vec![location.block.id], Vec::new());
            });
        }
    }
}
